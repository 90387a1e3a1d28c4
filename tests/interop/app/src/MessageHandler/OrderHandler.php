<?php

declare(strict_types=1);

namespace App\MessageHandler;

use App\Message\Order;
use Symfony\Component\Messenger\Attribute\AsMessageHandler;

/** Prints the message, and then fails if the variable FAIL is set. */
#[AsMessageHandler]
final class OrderHandler
{
    public function __invoke(Order $order): void
    {
        echo "handling Order {$order->describe()}\n";
        if (getenv('FAIL')) {
            throw new \RuntimeException('PHP failed');
        }
    }
}
