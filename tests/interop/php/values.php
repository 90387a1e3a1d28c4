<?php

// Random messages in PHP's own format, for values_test.cpp. It reads and writes one JSON object a line.
//
//   values.php generate SEED COUNT   prints each message's body, and the JSON that it stands for
//   values.php check SEED COUNT      reads what became of each, and prints what is wrong with that
//
// Set PEER_AUTOLOAD to an autoload file to run it on another Symfony version than Debian's.

declare(strict_types=1);

use Symfony\Component\Messenger\Envelope;
use Symfony\Component\Messenger\Stamp\{DelayStamp, ErrorDetailsStamp, RedeliveryStamp, SentToFailureTransportStamp};
use Symfony\Component\Messenger\Stamp\StampInterface;
use Symfony\Component\Messenger\Transport\Serialization\PhpSerializer;
use Symfony\Component\Uid\{AbstractUid, Ulid, Uuid};

error_reporting(E_ALL & ~E_DEPRECATED); // Serializable is deprecated, and in use

if ($autoload = getenv('PEER_AUTOLOAD')) {
    require_once $autoload;
} else {
    require_once 'Symfony/Component/Messenger/autoload.php';
    require_once 'Symfony/Component/Uid/autoload.php';
}

enum Suit: string
{
    case Hearts = 'h';
    case Spades = 's';
}

class Ancestor
{
    public function __construct(private mixed $inherited)
    {
    }
}

final class Record extends Ancestor
{
    public function __construct(mixed $inherited, public mixed $open, protected mixed $kept, private readonly mixed $own)
    {
        parent::__construct($inherited);
    }
}

final class Packed
{
    public function __construct(public mixed $content)
    {
    }

    public function __serialize(): array
    {
        return [$this->content];
    }

    public function __unserialize(array $data): void
    {
        [$this->content] = $data;
    }
}

if (!class_exists('Legacy')) { // declared as the file runs, which is after the deprecation is silenced
    final class Legacy implements Serializable
    {
        public function __construct(public mixed $content, public string $prefix = '')
        {
        }

        public function serialize(): string
        {
            return $this->prefix.serialize([$this->content]);
        }

        public function unserialize(string $data): void
        {
            $this->prefix = str_starts_with($data, '#') ? '#' : '';
            [$this->content] = unserialize(substr($data, strlen($this->prefix)));
        }
    }
}

final class NoteStamp implements StampInterface
{
    public function __construct(public mixed $note)
    {
    }
}

final class RandomMessages
{
    /** @var list<object> those that a later value may repeat */
    private array $objects = [];
    private bool $withLegacy = false;
    /** Whether the last message hides values from any reader but its own class. */
    public bool $opaque = false;

    public function next(): Envelope
    {
        $this->objects = [];
        $this->withLegacy = 0 === mt_rand(0, 3);
        $this->opaque = false;
        $stamps = [new NoteStamp($this->value(2))];
        // With ten, one is dropped for ours, and the message may share its date.
        for ($count = self::pick([0, 1, 10]); $count > 0; --$count) {
            $stamps[] = new RedeliveryStamp(1, $this->objects[] = $this->date());
            $stamps[] = new DelayStamp($count);
        }
        $stamps[] = new NoteStamp($this->value(1));

        return new Envelope($this->record(4), $stamps);
    }

    private static function pick(array $choices): mixed
    {
        return $choices[mt_rand(0, count($choices) - 1)];
    }

    private function text(): string
    {
        $pieces = ['a', 'Zz', '7', ' ', '"', "'", '\\', "\0", '\\0', ';', '}', '";', 'r:1;', "\n", 'é', '🎉'];
        $text = 0 === mt_rand(0, 40) ? "\xff" : '';
        for ($count = mt_rand(0, 5); $count > 0; --$count) {
            $text .= self::pick($pieces);
        }

        return $text;
    }

    private function date(): DateTimeInterface
    {
        $zone = self::pick([
            'UTC', '+05:30', '-03:00', self::pick(['Z', 'CEST', 'PST', 'JST']),
            self::pick(['Europe/Paris', 'America/New_York', 'Australia/Lord_Howe', 'Asia/Kolkata', 'Europe/Dublin']),
        ]);
        // Around the nights on which clocks change, and beyond the years that a zone's file lists.
        $day = sprintf('%d-%s', mt_rand(1960, 2100), self::pick(['03-'.mt_rand(8, 31), '10-'.mt_rand(1, 31), '07-01']));
        $time = sprintf('%d:30:09.%06d', mt_rand(0, 4), self::pick([0, mt_rand(0, 999999)]));

        return new (self::pick([DateTime::class, DateTimeImmutable::class]))("$day $time", new DateTimeZone($zone));
    }

    private function record(int $depth): Record
    {
        return new Record(...array_map(fn (): mixed => $this->value($depth - 1), range(1, 4)));
    }

    private function array(int $depth): array
    {
        $array = [];
        $isList = (bool) mt_rand(0, 1);
        for ($count = mt_rand(0, 4); $count > 0; --$count) {
            $key = $isList ? count($array) : self::pick([mt_rand(-2, 3), 'k'.ltrim($this->text(), "\xff")]);
            if ($array && 0 === mt_rand(0, 5)) {
                $array[$key] = &$array[array_key_first($array)];
            } else {
                $value = $this->value($depth - 1);
                $array += [$key => $value];
            }
        }

        return $array;
    }

    private function legacy(int $depth): object
    {
        if (!$this->withLegacy) {
            return new Packed($this->value($depth - 1));
        }
        $hides = 0 === mt_rand(0, 5);
        $this->opaque = $this->opaque || $hides;

        return new Legacy($this->value($depth - 1), $hides ? '#' : '');
    }

    private function value(int $depth): mixed
    {
        $value = match (mt_rand(0, $depth > 0 ? 14 : 8)) {
            0 => self::pick([null, true, false]),
            1 => self::pick([0, -1, PHP_INT_MAX, PHP_INT_MIN, mt_rand()]),
            2 => self::pick([0.1, -0.0, 3.0, 1e100, 5e-324, INF, -INF, NAN, mt_rand() / 7.0]),
            3, 4 => $this->text(),
            5 => self::pick(Suit::cases()),
            6 => $this->date(),
            7 => self::pick([Uuid::class, Ulid::class])::fromString(sprintf('%08x-0000-4000-8000-%012x', mt_rand(), 7)),
            8 => $this->objects ? self::pick($this->objects) : null,
            9, 10 => $this->array($depth),
            11 => $this->record($depth),
            12 => (object) ['a b' => $this->value($depth - 1)],
            13 => $this->legacy($depth),
            14 => new ArrayObject([$this->value($depth - 1)]),
        };
        if (is_object($value)) {
            $this->objects[] = $value;
        }

        return $value;
    }
}

function properties(object $object): array
{
    $properties = [];
    foreach ((array) $object as $name => $value) {
        $properties[preg_replace('/^\0.*\0/', '', (string) $name)] = $value;
    }

    return $properties;
}

/** What consoomer should make of a value: for a handler, or as text. */
function plain(mixed $value, bool $asText): mixed
{
    $map = fn (array $values): array => array_map(fn (mixed $each): mixed => plain($each, $asText), $values);

    return match (true) {
        $asText && is_float($value) && !is_finite($value) => var_export($value, true),
        $asText && is_string($value) && !preg_match('//u', $value) => ['base64' => base64_encode($value)],
        $value instanceof UnitEnum => $value->name,
        // As PHP reads it back, which in the hour that clocks show twice is not always what it wrote.
        $value instanceof DateTimeInterface => str_replace('.000000', '', unserialize(serialize($value))->format('Y-m-d\TH:i:s.uP')),
        $value instanceof AbstractUid => (string) $value,
        $value instanceof Packed, $value instanceof Legacy => $map([$value->content]),
        $value instanceof ArrayObject => $map($value->getArrayCopy()),
        is_object($value) => $map(properties($value)),
        is_array($value) => $map($value),
        default => $value,
    };
}

function sorted(mixed $value): mixed
{
    if (is_array($value)) {
        ksort($value, SORT_STRING);

        return array_map(sorted(...), $value);
    }

    return $value;
}

/** @return iterable<string> */
function problems(Envelope $original, bool $opaque, array $results): iterable
{
    $serializer = new PhpSerializer();
    $original = $serializer->decode($serializer->encode($original));
    $decoded = array_map(fn (string $body): Envelope => $serializer->decode(['body' => $body]), $results);
    // One text for both shows that they still share what they shared. Stamps that follow hidden values are copies.
    $notes = fn (Envelope $envelope): array => $envelope->all(NoteStamp::class);
    $whole = fn (Envelope $envelope): string => serialize([
        $envelope->getMessage(),
        $opaque ? plain($notes($envelope), false) : $notes($envelope),
    ]);
    foreach (['retried', 'parked', 'fresh'] as $step) {
        if ($whole($decoded[$step]) !== $whole($original)) {
            yield "the $step message differs";
        }
        if ('no luck' !== $decoded[$step]->last(ErrorDetailsStamp::class)?->getExceptionMessage()) {
            yield "the $step message lacks our error";
        }
    }
    $count = RedeliveryStamp::getRetryCountFromEnvelope(...);
    if (2 !== $count($decoded['retried']) || count($decoded['retried']->all(RedeliveryStamp::class)) > 10) {
        yield 'the retries are miscounted';
    }
    if (0 !== $count($decoded['parked']) || !$decoded['parked']->last(SentToFailureTransportStamp::class)) {
        yield 'the parked message is not marked';
    }
    if (0 !== $count($decoded['fresh']) || $decoded['fresh']->last(SentToFailureTransportStamp::class)) {
        yield 'the fresh message is marked';
    }
    $data = fn (Envelope $envelope): string => serialize(sorted(plain($envelope->getMessage(), false)));
    if (isset($decoded['dispatched']) && $data($decoded['dispatched']) !== $data($original)) {
        yield 'the dispatched message differs';
    }
}

[, $mode, $seed, $count] = $argv;
mt_srand((int) $seed);
$messages = new RandomMessages();
for ($index = 0; $index < (int) $count; ++$index) {
    $envelope = $messages->next();
    if ('generate' === $mode) {
        $line = (new PhpSerializer())->encode($envelope);
        $line['json'] = $messages->opaque ? null : plain($envelope->getMessage(), true);
        echo json_encode($line, JSON_THROW_ON_ERROR | JSON_PRESERVE_ZERO_FRACTION), "\n";
    } else {
        foreach (problems($envelope, $messages->opaque, json_decode(fgets(STDIN), true, flags: JSON_THROW_ON_ERROR)) as $problem) {
            echo "message $index: $problem\n";
        }
    }
}
