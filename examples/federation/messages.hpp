#pragma once

#include <consoomer/messenger/messenger.hpp>

#include <string>
#include <vector>

// The fields have the names of the PHP classes' constructor parameters.

/// What another server has posted to ours, not checked yet.
struct Request {
    std::string body{};
};
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Request, body)

struct Activity {
    std::string id{};
    std::string inReplyTo{};
};
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Activity, id, inReplyTo)

struct ResolveParent {
    Activity reply{};
};
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(ResolveParent, reply)

struct Post {
    std::string id{};
    std::vector<std::string> recipients{};
};
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Post, id, recipients)

struct Deliver {
    std::string post{};
    std::string recipient{};
};
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Deliver, post, recipient)

struct Index {
    std::string id{};
};
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Index, id)

struct Import {
    std::string id{};
};
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Import, id)

/// messenger.yaml routes them by these names, and `Index` by its PHP interface.
inline void declare_messages(consoomer::messenger::Bus& bus) {
    bus.declare<Request>("App\\Message\\Request");
    bus.declare<Activity>("App\\Message\\Activity");
    bus.declare<ResolveParent>("App\\Message\\ResolveParent");
    bus.declare<Post>("App\\Message\\Post");
    bus.declare<Deliver>("App\\Message\\Deliver");
    bus.declare<Import>("App\\Message\\Import");
    bus.declare<Index>("App\\Message\\Index", {"App\\Message\\BackgroundJob"});
}
