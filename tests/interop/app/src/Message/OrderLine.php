<?php

declare(strict_types=1);

namespace App\Message;

final class OrderLine
{
    public function __construct(private string $sku, private float $price)
    {
    }

    public function describe(): string
    {
        return "$this->sku=$this->price";
    }
}
