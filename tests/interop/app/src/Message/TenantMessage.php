<?php

declare(strict_types=1);

namespace App\Message;

abstract class TenantMessage
{
    public function __construct(private string $tenant)
    {
    }

    protected function tenant(): string
    {
        return $this->tenant;
    }
}
