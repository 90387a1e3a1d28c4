#pragma once

#include "job.hpp"
#include "message.hpp"

#include <consoomer/consoomer.hpp>

namespace bench {

/// The default options, sending to one of the job's queues.
inline consoomer::Options client_options(const Job& job, std::size_t queue) {
    consoomer::Options options;
    options.connection.hosts = {{.name = job.host, .port = job.port}};
    options.connection.user = job.user;
    options.connection.password = job.password;
    options.connection.vhost = job.vhost;
    options.connection.persistent = job.shared;
    options.tls.enabled = !job.cacert.empty();
    options.tls.cacert = job.cacert;
    options.topology.exchange = job.exchange;
    options.topology.auto_setup = false; // no client declares anything while it is measured
    options.consume.max_unacked_messages = job.prefetch;
    options.consume.batch_size = job.batch;
    options.publish.default_publish_routing_key = job.queue(queue);
    options.publish.max_unconfirmed = job.window;
    return options;
}

inline consoomer::Envelope make_envelope(const Job& job, std::size_t number) {
    return consoomer::Envelope{make_body(job.size, number),
                               {{"type", message_type}, {"tenant", message_tenant}, {"attempt", message_attempt}}};
}

} // namespace bench
