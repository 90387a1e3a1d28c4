#!/usr/bin/env php
<?php

// A Symfony Messenger peer for interoperability tests. Run it without arguments for usage.
//
// Debian packages: php-cli php-amqp php-pgsql php-sqlite3 php-doctrine-dbal and
// php-symfony-{messenger,serializer,property-access,event-dispatcher,error-handler}.
// Set PEER_AUTOLOAD to an autoload file to run against another Symfony version.

declare(strict_types=1);

namespace App\Message {
    final class Ping
    {
        public function __construct(public int $id, public string $text = '', public array $data = [])
        {
        }
    }

    final class DeliverNote
    {
        public function __construct(public string $inboxUrl, public array $payload, public bool $urgent = false)
        {
        }
    }
}

namespace Peer {
    use Doctrine\DBAL\DriverManager;
    use Psr\Container\ContainerInterface;
    use Symfony\Component\EventDispatcher\EventDispatcher;
    use Symfony\Component\Messenger\Bridge\Amqp\Transport\AmqpTransportFactory;
    use Symfony\Component\Messenger\Bridge\Doctrine\Transport as Sql;
    use Symfony\Component\Messenger\{Envelope, MessageBus, RoutableMessageBus, Worker};
    use Symfony\Component\Messenger\{Event, EventListener, Exception, Middleware, Stamp};
    use Symfony\Component\Messenger\Handler\HandlersLocator;
    use Symfony\Component\Messenger\Retry\MultiplierRetryStrategy;
    use Symfony\Component\Messenger\Transport\{Serialization, TransportInterface};
    use Symfony\Component\PropertyInfo\Extractor\ReflectionExtractor;
    use Symfony\Component\Serializer\Encoder\JsonEncoder;
    use Symfony\Component\Serializer\{Normalizer, Serializer};
    use Symfony\Contracts\Service\ServiceLocatorTrait;

    const USAGE = <<<'TEXT'
        usage: peer.php send    DSN JSON [--type Ping|DeliverNote] [--delay MS] [--count N]
               peer.php receive DSN [--count N] [--timeout S]
               peer.php work    DSN [--fail [--error unrecoverable|recoverable]] [--retries N] [--retry-delay MS]
                                    [--multiplier X] [--failure DSN] [--name TRANSPORT] [--count N] [--timeout S]
               peer.php setup   DSN [--options JSON]
               peer.php show    DSN

        DSN   amqp://user:pass@host:port/%2f/exchange?...   pgsql://user:pass@host:port/db?queue_name=q
              sqlite:///absolute/file.db?queue_name=q
        JSON  Ping (default): {"id":1,"text":"optional","data":{"optional":"anything"}}
              DeliverNote:    {"inboxUrl":"...","payload":{...},"urgent":false}

        Prints one JSON object per line. "receive" and "work" end after --count deliveries (default 1).
        "show" reads a table as messenger:failed:show does, so it deletes a row that it cannot decode.
        --options are those of messenger.yaml. Defaults: --timeout 25, --retries 3, --retry-delay 1000,
        --multiplier 2, --name async, no jitter.
        Exit status: 0 done, 1 error (such as an undecodable message), 2 bad usage, 3 timed out.

        TEXT;
    const BUS = 'messenger.bus.default';

    /** Wired like a full-stack application, so property types are checked on decoding. */
    function json(): Serializer
    {
        static $serializer;

        return $serializer ??= new Serializer([
            new Serialization\Normalizer\FlattenExceptionNormalizer(),
            new Normalizer\DateTimeNormalizer(),
            new Normalizer\ArrayDenormalizer(),
            new Normalizer\ObjectNormalizer(null, null, null, new ReflectionExtractor()),
        ], [new JsonEncoder()]);
    }

    function transport(string $dsn, array $options = []): TransportInterface
    {
        $serializer = new Serialization\Serializer(json());
        if (preg_match('~^amqps?://~', $dsn)) {
            return (new AmqpTransportFactory())->createTransport($dsn, $options, $serializer);
        }

        [$address, $query] = explode('?', $dsn, 2) + [1 => ''];
        $config = Sql\PostgreSqlConnection::buildConfiguration("doctrine://default?$query", $options);
        if (str_starts_with($address, 'sqlite:///')) {
            $db = DriverManager::getConnection(['driver' => 'pdo_sqlite', 'path' => substr($address, strlen('sqlite://'))]);

            return new Sql\DoctrineTransport(new Sql\Connection($config, $db), $serializer);
        }
        if (str_starts_with($address, 'mysql://')) {
            // As DoctrineBundle sets it up.
            $db = DriverManager::getConnection([
                'url' => $address,
                'charset' => 'utf8mb4',
                'defaultTableOptions' => ['charset' => 'utf8mb4', 'collation' => 'utf8mb4_unicode_ci'],
            ]);

            return new Sql\DoctrineTransport(new Sql\Connection($config, $db), $serializer);
        }
        if (preg_match('~^(pgsql|postgres|postgresql)://~', $address) && $url = parse_url($address)) {
            $db = DriverManager::getConnection([
                'driver' => 'pdo_pgsql',
                'host' => $url['host'],
                'port' => $url['port'] ?? 5432,
                'user' => rawurldecode($url['user'] ?? 'postgres'),
                'password' => rawurldecode($url['pass'] ?? ''),
                'dbname' => ltrim($url['path'] ?? '', '/'),
            ]);
            // Symfony looks for due rows once a minute unless told otherwise: too slow for tests.
            if (!str_contains($query, 'check_delayed_interval=')) {
                $config['check_delayed_interval'] = 100;
            }

            return new Sql\DoctrineTransport(new Sql\PostgreSqlConnection($config, $db), $serializer);
        }

        throw new \InvalidArgumentException('The DSN must start with amqp://, mysql://, pgsql:// or sqlite:///.');
    }

    function container(array $services): ContainerInterface
    {
        return new class(array_map(fn ($service) => fn () => $service, $services)) implements ContainerInterface {
            use ServiceLocatorTrait;
        };
    }

    function report(string $event, Envelope $envelope): void
    {
        $context = [Serialization\Serializer::MESSENGER_SERIALIZATION_CONTEXT => true];
        $stamps = [];
        foreach ($envelope->withoutStampsOfType(Stamp\NonSendableStampInterface::class)->all() as $class => $list) {
            $stamps[basename(strtr($class, '\\', '/'))] = json()->normalize($list, 'json', $context);
        }
        echo json_encode([
            'event' => $event,
            'class' => $envelope->getMessage()::class,
            'payload' => json()->normalize($envelope->getMessage(), 'json'),
            'stamps' => (object) $stamps,
        ], JSON_THROW_ON_ERROR | JSON_UNESCAPED_SLASHES | JSON_UNESCAPED_UNICODE | JSON_PRESERVE_ZERO_FRACTION), "\n";
    }

    function send(array $options, string $dsn, string $body): int
    {
        $message = json()->deserialize($body, 'App\\Message\\'.$options['type'], 'json');
        $envelope = new Envelope($message, [new Stamp\BusNameStamp(BUS)]);
        if ($options['delay']) {
            $envelope = $envelope->with(new Stamp\DelayStamp($options['delay']));
        }
        $transport = transport($dsn);
        for ($i = 0; $i < $options['count']; ++$i) {
            report('sent', $transport->send($envelope));
        }

        return 0;
    }

    function setup(array $options, string $dsn): int
    {
        transport($dsn, json_decode($options['options'], true, flags: JSON_THROW_ON_ERROR))->setup();

        return 0;
    }

    function show(array $options, string $dsn): int
    {
        foreach (transport($dsn)->all() as $envelope) {
            report('listed', $envelope);
        }

        return 0;
    }

    function receive(array $options, string $dsn): int
    {
        $transport = transport($dsn);
        $deadline = microtime(true) + $options['timeout'];
        $left = $options['count'];
        do {
            $before = $left;
            foreach ($transport->get() as $envelope) {
                report('received', $envelope);
                $transport->ack($envelope);
                if (--$left <= 0) {
                    return 0;
                }
            }
            usleep($left === $before ? 20_000 : 0);
        } while (microtime(true) < $deadline);

        return 3;
    }

    function work(array $options, string $dsn): int
    {
        $error = match ($options['error']) {
            '' => \RuntimeException::class,
            'unrecoverable' => Exception\UnrecoverableMessageHandlingException::class,
            'recoverable' => Exception\RecoverableMessageHandlingException::class,
            default => throw new \InvalidArgumentException('--error takes "unrecoverable" or "recoverable".'),
        };
        $handler = fn () => $options['fail'] ? throw new $error('handler failed', 42) : null;
        $bus = new MessageBus([
            new Middleware\RejectRedeliveredMessageMiddleware(),
            new Middleware\FailedMessageProcessingMiddleware(),
            new Middleware\HandleMessageMiddleware(new HandlersLocator(['*' => [$handler]])),
        ]);

        $name = $options['name'];
        $transports = [$name => transport($dsn)];
        // The last argument turns jitter off; versions before 7.1 ignore it.
        $strategy = new MultiplierRetryStrategy($options['retries'], $options['retry-delay'], $options['multiplier'], 0, 0);
        $events = new EventDispatcher();
        $events->addSubscriber(new EventListener\AddErrorDetailsStampListener());
        $events->addSubscriber(new EventListener\SendFailedMessageForRetryListener(container($transports), container([$name => $strategy])));
        if ('' !== $options['failure']) {
            $events->addSubscriber(new EventListener\SendFailedMessageToFailureTransportListener(container([$name => transport($options['failure'])])));
        }

        $worker = new Worker($transports, new RoutableMessageBus(container([BUS => $bus]), $bus), $events);
        $deadline = microtime(true) + $options['timeout'];
        $left = $options['count'];
        $events->addListener(Event\WorkerMessageHandledEvent::class, function ($event) use (&$left) {
            report('handled', $event->getEnvelope()->withoutAll(Stamp\HandledStamp::class));
            --$left;
        });
        $events->addListener(Event\WorkerMessageFailedEvent::class, function ($event) use (&$left) {
            report($event->willRetry() ? 'retrying' : 'failed', $event->getEnvelope());
            --$left;
        }, -200);
        $events->addListener(Event\WorkerRunningEvent::class, function () use (&$left, $deadline, $worker) {
            if ($left <= 0 || microtime(true) >= $deadline) {
                $worker->stop();
            }
        });
        $worker->run(['sleep' => 20_000]);

        return $left <= 0 ? 0 : 3;
    }

    /** Returns [command, options, positional arguments], or null when the command line is wrong. */
    function parse(array $words): ?array
    {
        $command = array_shift($words);
        [$arity, $options] = match ($command) {
            'send' => [2, ['count' => 1, 'type' => 'Ping', 'delay' => 0]],
            'receive' => [1, ['count' => 1, 'timeout' => 25.0]],
            'work' => [1, ['count' => 1, 'timeout' => 25.0, 'fail' => false, 'error' => '', 'retries' => 3,
                'retry-delay' => 1000, 'multiplier' => 2.0, 'failure' => '', 'name' => 'async']],
            'setup' => [1, ['options' => '{}']],
            'show' => [1, []],
            default => [-1, []],
        };
        $arguments = [];
        while (null !== $word = array_shift($words)) {
            if (!str_starts_with($word, '--')) {
                $arguments[] = $word;
                continue;
            }
            $key = substr($word, 2);
            $options[$key] = match (get_debug_type($options[$key] ?? null)) {
                'bool' => true,
                'int' => filter_var(array_shift($words), FILTER_VALIDATE_INT, FILTER_NULL_ON_FAILURE),
                'float' => filter_var(array_shift($words), FILTER_VALIDATE_FLOAT, FILTER_NULL_ON_FAILURE),
                'string' => array_shift($words),
                default => null,
            };
        }

        return count($arguments) === $arity && !in_array(null, $options, true) ? [$command, $options, $arguments] : null;
    }

    function main(array $words): int
    {
        if (!$parsed = parse($words)) {
            fwrite(STDERR, USAGE);

            return 2;
        }
        [$command, $options, $arguments] = $parsed;

        ini_set('display_errors', 'stderr');
        date_default_timezone_set('UTC'); // before 6.3, Symfony writes table timestamps in this zone
        if ($autoload = getenv('PEER_AUTOLOAD')) {
            require_once $autoload;
        } else {
            foreach (['Messenger', 'Serializer', 'PropertyAccess', 'EventDispatcher', 'ErrorHandler'] as $component) {
                require_once "Symfony/Component/$component/autoload.php";
            }
            require_once 'Symfony/Contracts/Service/autoload.php';
            require_once 'Doctrine/DBAL/autoload.php';
        }

        try {
            return (__NAMESPACE__.'\\'.$command)($options, ...$arguments);
        } catch (\Throwable $e) {
            fwrite(STDERR, $e::class.': '.$e->getMessage()."\n");

            return 1;
        }
    }

    exit(main(array_slice($argv, 1)));
}
