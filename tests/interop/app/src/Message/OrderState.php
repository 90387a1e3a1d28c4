<?php

declare(strict_types=1);

namespace App\Message;

enum OrderState: string
{
    case Open = 'open';
    case Paid = 'paid';
}
