<?php

declare(strict_types=1);

namespace App\Command;

use Symfony\Component\Console\Attribute\AsCommand;
use Symfony\Component\Console\Command\Command;
use Symfony\Component\Console\Input\{InputArgument, InputInterface};
use Symfony\Component\Console\Output\OutputInterface;
use Symfony\Component\DependencyInjection\ParameterBag\ContainerBagInterface;

#[AsCommand('app:parameter', 'Prints a parameter as JSON, with its variables filled in')]
final class ParameterCommand extends Command
{
    public function __construct(private readonly ContainerBagInterface $parameters)
    {
        parent::__construct();
    }

    protected function configure(): void
    {
        $this->addArgument('name', InputArgument::REQUIRED);
    }

    protected function execute(InputInterface $input, OutputInterface $output): int
    {
        echo json_encode($this->parameters->get($input->getArgument('name')), JSON_THROW_ON_ERROR);

        return self::SUCCESS;
    }
}
