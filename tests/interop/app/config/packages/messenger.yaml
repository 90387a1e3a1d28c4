parameters:
    env(RETRIES): '3'
    env(RETRY_DELAY): '1000'

framework:
    messenger:
        failure_transport: failed
        transports:
            async:
                dsn: '%env(MESSENGER_TRANSPORT_DSN)%'
                retry_strategy:
                    max_retries: '%env(int:RETRIES)%'
                    delay: '%env(int:RETRY_DELAY)%'
            failed: '%env(MESSENGER_FAILURE_DSN)%'
        routing:
            Symfony\Component\Mailer\Messenger\SendEmailMessage: async
            '*': async
