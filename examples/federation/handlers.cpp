#include "handlers.hpp"

#include <iomanip>
#include <iostream>
#include <stdexcept>

using consoomer::messenger::Context;

namespace {

/// Stands in for an HTTP request. One server needs three attempts, and one never answers.
void post_to(const std::string& recipient, std::size_t retry_count) {
    if (recipient == "https://down.example" || (recipient == "https://flaky.example" && retry_count < 2)) {
        throw std::runtime_error{recipient + " answered 503"};
    }
}

} // namespace

void report(std::string_view transport, const std::string& text) {
    static std::mutex mutex;
    const std::scoped_lock lock{mutex};
    std::cout << std::left << std::setw(9) << transport << text << '\n' << std::flush;
}

void add_handlers(consoomer::messenger::Worker& worker, consoomer::messenger::Bus& bus, Store& store) {
    const auto record = [&store](const Context& context, const std::string& fact) {
        report(context.transport, fact);
        store.add(fact);
    };

    worker.on<Request>([&bus](const Request& request, const Context& context) {
        Activity activity;
        try {
            nlohmann::json::parse(request.body).get_to(activity);
        } catch (const nlohmann::json::exception& error) {
            throw consoomer::messenger::Unrecoverable{error.what()}; // no retry will mend it
        }
        report(context.transport, "accepted " + activity.id);
        bus.dispatch(activity);
    });

    worker.on<Activity>([&bus, &store, record](const Activity& activity, const Context& context) {
        if (!activity.inReplyTo.empty() && !store.has("fetched " + activity.inReplyTo) &&
            !store.has("stored " + activity.inReplyTo)) {
            report(context.transport, activity.id + " replies to " + activity.inReplyTo + ", which is missing");
            bus.dispatch(ResolveParent{activity});
            return;
        }
        record(context, "stored " + activity.id);
        bus.dispatch(Index{activity.id});
    });

    worker.on<ResolveParent>([&bus, record](const ResolveParent& resolve, const Context& context) {
        record(context, "fetched " + resolve.reply.inReplyTo);
        bus.dispatch(Activity{.id = resolve.reply.inReplyTo});
        bus.dispatch(resolve.reply);
    });

    // One message for each recipient, so that a failing server is retried alone.
    worker.on<Post>([&bus](const Post& post, const Context& context) {
        report(context.transport, post.id + " goes to " + std::to_string(post.recipients.size()) + " recipients");
        for (const std::string& recipient : post.recipients) {
            bus.dispatch(Deliver{post.id, recipient});
        }
    });

    worker.on<Deliver>([record](const Deliver& deliver, const Context& context) {
        post_to(deliver.recipient, context.retry_count);
        record(context, "delivered " + deliver.post + " to " + deliver.recipient);
    });

    worker.on<Index>([record](const Index& index, const Context& context) { record(context, "indexed " + index.id); });
    worker.on<Import>([record](const Import& old, const Context& context) { record(context, "imported " + old.id); });
}
