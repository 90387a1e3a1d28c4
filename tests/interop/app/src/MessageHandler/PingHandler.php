<?php

declare(strict_types=1);

namespace App\MessageHandler;

use App\Message\Ping;
use Symfony\Component\Messenger\Attribute\AsMessageHandler;

/** Prints the message, and then fails if the variable FAIL is set. */
#[AsMessageHandler]
final class PingHandler
{
    public function __invoke(Ping $ping): void
    {
        echo "handling Ping $ping->id\n";
        if (getenv('FAIL')) {
            throw new \RuntimeException('PHP failed');
        }
    }
}
