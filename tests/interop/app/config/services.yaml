services:
    _defaults:
        autowire: true
        autoconfigure: true

    App\:
        resource: ../src/
        exclude: [../src/Kernel.php, ../src/Message/]

    # Debian has no DoctrineBundle, which would define these two.
    App\Doctrine\Connections:
        arguments: ['%env(resolve:DATABASE_URL)%']
    messenger.transport.doctrine.factory:
        class: Symfony\Component\Messenger\Bridge\Doctrine\Transport\DoctrineTransportFactory
        arguments: ['@App\Doctrine\Connections']
        autoconfigure: false
        tags: [messenger.transport_factory]
