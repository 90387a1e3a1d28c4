<?php

declare(strict_types=1);

namespace App\Doctrine;

use Doctrine\DBAL\{Connection, DriverManager};
use Doctrine\DBAL\Tools\DsnParser;
use Doctrine\Persistence\ConnectionRegistry;

/** The connection "default", made from a URL as DoctrineBundle makes it. */
final class Connections implements ConnectionRegistry
{
    private const DRIVERS = [
        'mariadb' => 'pdo_mysql',
        'mysql' => 'pdo_mysql',
        'pgsql' => 'pdo_pgsql',
        'postgres' => 'pdo_pgsql',
        'postgresql' => 'pdo_pgsql',
        'sqlite' => 'pdo_sqlite',
    ];

    private ?Connection $connection = null;

    public function __construct(private readonly string $url)
    {
    }

    public function getDefaultConnectionName(): string
    {
        return 'default';
    }

    public function getConnection(?string $name = null): Connection
    {
        return $this->connection ??= DriverManager::getConnection((new DsnParser(self::DRIVERS))->parse($this->url));
    }

    public function getConnections(): array
    {
        return ['default' => $this->getConnection()];
    }

    public function getConnectionNames(): array
    {
        return ['default' => 'default'];
    }
}
