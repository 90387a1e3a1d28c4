# A Symfony application could use this file as it is. The delays are short, so that the example ends in seconds,
# and the queues and the table have a prefix, so that it never touches real messages.
framework:
    messenger:
        serializer:
            default_serializer: messenger.transport.symfony_serializer

        failure_transport: failed

        transports:
            receive:
                dsn: '%env(MESSENGER_TRANSPORT_DSN)%/federation-demo.receive'
                retry_strategy: &five_retries
                    max_retries: 5
                    delay: 20
                    multiplier: 2
                    jitter: 0
            inbox:
                dsn: '%env(MESSENGER_TRANSPORT_DSN)%/federation-demo.inbox'
                retry_strategy: *five_retries
            outbox:
                dsn: '%env(MESSENGER_TRANSPORT_DSN)%/federation-demo.outbox'
                retry_strategy: *five_retries
            deliver:
                dsn: '%env(MESSENGER_TRANSPORT_DSN)%/federation-demo.deliver'
                retry_strategy: *five_retries
            resolve:
                dsn: '%env(MESSENGER_TRANSPORT_DSN)%/federation-demo.resolve'
                retry_strategy: *five_retries
            async:
                dsn: '%env(MESSENGER_TRANSPORT_DSN)%/federation-demo.async'
                retry_strategy: *five_retries
            old:
                dsn: '%env(MESSENGER_TRANSPORT_DSN)%/federation-demo.old'
                retry_strategy: *five_retries

            failed:
                dsn: 'doctrine://default?table_name=federation_demo&queue_name=failed'
                failure_transport: dead
                retry_strategy:
                    max_retries: 3
                    delay: 500
                    multiplier: 1
                    jitter: 0
            dead:
                dsn: 'doctrine://default?table_name=federation_demo&queue_name=dead'

        routing:
            App\Message\Request: receive
            App\Message\Activity: inbox
            App\Message\Post: outbox
            App\Message\Deliver: deliver
            App\Message\ResolveParent: resolve
            App\Message\Import: old
            App\Message\BackgroundJob: async
