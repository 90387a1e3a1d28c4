<?php

// Symfony Messenger's stock AMQP transport as a baseline. It has no bus, worker or JSON serializer around it, so that
// only the transport is measured. The role and BENCH_JOB are those of the C++ programs; see job.hpp and message.hpp.

declare(strict_types=1);

require_once 'Symfony/Component/Messenger/autoload.php';

use Symfony\Component\Messenger\Bridge\Amqp\Transport\AmqpTransport;
use Symfony\Component\Messenger\Bridge\Amqp\Transport\Connection;
use Symfony\Component\Messenger\Envelope;
use Symfony\Component\Messenger\Transport\Serialization\SerializerInterface;

const FIRST_ID = 1_000_000_000;

final class Message
{
    public function __construct(public string $body)
    {
    }
}

final class PassThrough implements SerializerInterface
{
    public function decode(array $encodedEnvelope): Envelope
    {
        return new Envelope(new Message($encodedEnvelope['body']));
    }

    public function encode(Envelope $envelope): array
    {
        return [
            'body' => $envelope->getMessage()->body,
            'headers' => ['type' => 'App\\Message\\Ping', 'tenant' => 'acme', 'attempt' => 1],
        ];
    }
}

function connect(object $job): Connection
{
    $queue = "$job->exchange.0";
    $connection = new Connection(
        [
            'host' => $job->host,
            'port' => $job->port,
            'login' => $job->user,
            'password' => $job->password,
            'vhost' => $job->vhost,
            'auto_setup' => false,
            'confirm_timeout' => 30,
        ],
        ['name' => $job->exchange, 'type' => 'direct', 'default_publish_routing_key' => $queue],
        [$queue => []],
    );
    $connection->channel();

    return $connection;
}

function consume(object $job, AmqpTransport $transport): array
{
    $tally = ['messages' => 0, 'bytes' => 0, 'numbers' => 0];
    for ($i = 0; $i < $job->count; ++$i) {
        foreach ($transport->get() as $envelope) {
            $body = $envelope->getMessage()->body;
            ++$tally['messages'];
            $tally['bytes'] += strlen($body);
            $tally['numbers'] += (int) substr($body, strlen('{"id":'), 10) - FIRST_ID;
            $transport->ack($envelope);
        }
    }

    return $tally;
}

function sendAndWait(object $job, AmqpTransport $transport): array
{
    for ($id = FIRST_ID; $id < FIRST_ID + $job->count; ++$id) {
        $transport->send(new Envelope(new Message(str_pad("{\"id\":$id,\"text\":\"", $job->size - 2, 'x').'"}')));
    }

    return [];
}

function cpuSeconds(): float
{
    $usage = getrusage();

    return $usage['ru_utime.tv_sec'] + $usage['ru_stime.tv_sec']
        + ($usage['ru_utime.tv_usec'] + $usage['ru_stime.tv_usec']) / 1e6;
}

$job = json_decode(getenv('BENCH_JOB'), flags: JSON_THROW_ON_ERROR);
$role = ['consume' => 'consume', 'send-and-wait' => 'sendAndWait'][$argv[1]];
$connection = connect($job);
$transport = new AmqpTransport($connection, new PassThrough());

[$start, $cpu] = [hrtime(true), cpuSeconds()];
$figures = $role($job, $transport);
$figures += ['seconds' => (hrtime(true) - $start) / 1e9, 'cpu_seconds' => cpuSeconds() - $cpu];
$connection->channel()->close();

preg_match('/VmHWM:\s*(\d+)/', file_get_contents('/proc/self/status'), $peak);
echo json_encode($figures + ['peak_kib' => (int) $peak[1]]), "\n";
