parameters:
    env(MESSENGER_TRANSPORT_DSN): 'amqp://guest:guest@localhost:5672/%%2f'
    env(QUEUE_PREFIX): example

framework:
    messenger:
        serializer:
            default_serializer: messenger.transport.symfony_serializer
        failure_transport: failed
        transports:
            mail:
                dsn: '%env(MESSENGER_TRANSPORT_DSN)%/%env(QUEUE_PREFIX)%.mail'
                retry_strategy: { max_retries: 5, delay: 1000, multiplier: 4 }
            failed: '%env(MESSENGER_TRANSPORT_DSN)%/%env(QUEUE_PREFIX)%.failed'
        routing:
            App\Message\SendWelcome: mail
