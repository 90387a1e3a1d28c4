<?php

declare(strict_types=1);

namespace App\Message;

use Symfony\Component\Uid\Uuid;

final class Order extends TenantMessage
{
    /** @param list<OrderLine> $lines */
    public function __construct(
        string $tenant,
        public readonly Uuid $id,
        protected OrderState $state,
        private readonly \DateTimeImmutable $placedAt,
        private array $lines,
        private ?OrderLine $gift = null,
    ) {
        parent::__construct($tenant);
    }

    /** It reads every property, so it fails if one is not set or has another class. */
    public function describe(): string
    {
        $lines = array_map(fn (OrderLine $line): string => $line->describe(), $this->lines);

        return implode(' ', [
            $this->tenant(),
            $this->id->toRfc4122(),
            $this->state->name,
            $this->placedAt->format('Y-m-d\TH:i:s.vP'),
            implode(',', $lines),
            $this->gift?->describe() ?? 'no gift',
        ]);
    }
}
