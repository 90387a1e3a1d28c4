<?php

declare(strict_types=1);

namespace App\Message;

final class Ping
{
    public function __construct(public readonly int $id, private string $text = '')
    {
    }
}
