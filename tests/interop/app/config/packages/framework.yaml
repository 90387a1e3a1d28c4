framework:
    secret: '%env(APP_SECRET)%'
    http_method_override: false
    mailer:
        dsn: '%env(MAILER_DSN)%'
