#pragma once

#include <cstddef>
#include <string_view>

namespace consoomer::cli {

inline constexpr std::size_t help_width = 79;

struct HelpText {
    /// Its line in the list of commands.
    std::string_view summary{};
    std::string_view usage{};
    std::string_view about{};
    std::string_view examples{};
};

namespace help {

inline constexpr HelpText program{
    .usage = "consoomer COMMAND TARGET [FLAGS]",
    .about = "Inspect, feed and repair RabbitMQ queues and SQL queues, or run any program as a worker. TARGET is a "
             "DSN, which is the URL of a server and its queues. Give - to take the DSN from CONSOOMER_DSN, which keeps "
             "its password out of the process list. With --config FILE or --project DIR, TARGET is the name of a "
             "transport. The exit status is 0 for success, 1 for a failure, and 2 for wrong usage or configuration.",
    .examples = R"(  export CONSOOMER_DSN='amqp-consoomer://localhost/%2f/orders?queue=billing'
  consoomer doctor -
  consoomer work - -- ./handle.py
  consoomer stats - --watch
  consoomer send --help
)"};

inline constexpr HelpText check{
    .summary = "Show the effective options, without connecting",
    .usage = "consoomer check TARGET [--json]\n       consoomer check --config FILE | --project DIR [--json]",
    .about = "Show the value that every option of TARGET will have, or say what is wrong with it. This does not "
             "connect, and never shows the password. With a config and no TARGET, list the transports, and say whether "
             "each can be inspected, sent to and used by a worker.",
    .examples = R"(  consoomer check 'amqp-consoomer://localhost/%2f/orders?queue=billing'
  consoomer check deliver --config messenger.yaml --json
  consoomer check --project /srv/shop
)"};

inline constexpr HelpText setup{
    .summary = "Create exchanges, queues, bindings and tables",
    .usage = "consoomer setup TARGET [FLAGS]\n       consoomer setup --config FILE [FLAGS]",
    .about = "Create whatever TARGET needs, even if it says auto_setup=0. With a config, do that for every transport. "
             "With --worker or a config, also create the queues in which a worker retries and parks messages. This "
             "deletes no queue or message, so it is safe to repeat.",
    .examples = R"(  consoomer setup -
  consoomer setup - --worker --retry-delays 1s,10s,5m
  consoomer setup - --delay 30s --delay 1h --routing-key eu
  consoomer setup --config messenger.yaml
  consoomer setup postgresql://app@db/shop --outbox --inbox --print-sql
)"};

inline constexpr HelpText relay{
    .summary = "Send the committed rows of an outbox",
    .usage = "consoomer relay DATABASE TARGET [FLAGS]\n       consoomer relay DATABASE [TARGET] --config FILE [FLAGS]",
    .about = "Send the rows of the outbox in DATABASE to TARGET in their order, and delete each one once it is "
             "confirmed. With a config, a row goes to the transport that it names, or to TARGET if it names none. If "
             "several relays run, one is active and the others stand by. Give doctrine://default as DATABASE to take "
             "it from DATABASE_URL, which keeps its password out of the process list.",
    .examples = R"(  consoomer relay postgresql://app@db/shop -
  consoomer relay doctrine://default --config messenger.yaml
)"};

inline constexpr HelpText send{
    .summary = "Send messages and wait for their confirms",
    .usage = "consoomer send TARGET [BODY] [FLAGS]",
    .about = "Send BODY, or else all of stdin, as one message. With --lines, send each line as a message. With --json, "
             "restore the messages that consume --json or peek --json wrote. The exit status is 0 only if the server "
             "has confirmed every message. Otherwise, the lines that failed are named.",
    .examples = R"(  consoomer send - '{"id":1}' --header tenant=acme --delay 30s
  consoomer send - --lines --routing-key eu < orders.jsonl
  consoomer send - --json < backup.jsonl
  consoomer send async '{"id":1}' -c messenger.yaml -H 'type=App\Message\Ping'
)"};

inline constexpr HelpText consume{
    .summary = "Take messages off the queues and print them",
    .usage = "consoomer consume TARGET [FLAGS]",
    .about = "Print each message's body on a line, and then remove the message from its queue. If the pipe closes, the "
             "remaining messages go back to the queue. A file or pipe gets the exact bytes, and on a terminal control "
             "characters are escaped. With --json, a body that is not UTF-8 is written in base64.",
    .examples = R"(  consoomer consume - --count 1
  consoomer consume - --json --idle-timeout 2s > backup.jsonl
  consoomer consume - --parked --json --count 1
)"};

inline constexpr HelpText peek{.summary = "Show messages and leave them in their queue",
                               .usage = "consoomer peek TARGET [FLAGS]",
                               .about =
                                   "Print messages as consume does, but leave them in their queue and in their order. "
                                   "RabbitMQ marks them as redelivered. A quorum queue drops a message that is "
                                   "redelivered too often, so a queue that may have such a limit is refused.",
                               .examples = R"(  consoomer peek - --count 3
  consoomer peek - --parked --json > backup.jsonl
)"};

inline constexpr HelpText move{
    .summary = "Move messages to another queue, broker or table",
    .usage = "consoomer move FROM TO [FLAGS]",
    .about = "Send the messages that are now in FROM to TO, with their headers and properties. Each is removed from "
             "FROM only after TO has it. If the command is interrupted, nothing is lost, and you can run it again.",
    .examples = R"(  consoomer move - 'sqlite:///dead.db?queue_name=billing' --parked
  consoomer move old new --config messenger.yaml --rate 500/s
)"};

inline constexpr HelpText work{
    .summary = "Run a command for each message, with retries",
    .usage = "consoomer work DSN [FLAGS] -- COMMAND...\n"
             "       consoomer work TRANSPORT... --config FILE [FLAGS] -- COMMAND...",
    .about = "Run COMMAND once for each message, without a shell. It gets the body on stdin, and CONSOOMER_TYPE, "
             "CONSOOMER_RETRY_COUNT, CONSOOMER_HEADERS and more in its environment. If it exits with 0, the message is "
             "done. Otherwise the message is retried, by default after about 1, 2 and 4 seconds, and then parked: "
             "moved to the queue QUEUE.failed, or to the failure transport of a config. Exit status 65 parks it at "
             "once. After SIGTERM or Ctrl-C, running commands may finish.",
    .examples = R"(  consoomer work - --retry-delays 1s,10s,5m -- ./handle.py
  consoomer work - --threads 8 --order-by account --rate 100/s -- ./handle.py
  consoomer work inbox deliver -c FILE --metrics 127.0.0.1:9464 -- ./handle.py
)"};

inline constexpr HelpText stats{
    .summary = "Count the messages and consumers of each queue",
    .usage = "consoomer stats TARGET [FLAGS]\n       consoomer stats --config FILE [FLAGS]",
    .about = "Show how many messages wait in each queue, including the queue of failed messages, and how many "
             "consumers it has. SQL queues also show their delayed and claimed rows. With the management API, RabbitMQ "
             "queues also show their unacked and delayed messages and their rates. This changes nothing.",
    .examples = R"(  consoomer stats - --json
  consoomer stats --config messenger.yaml --watch
)"};

inline constexpr HelpText failed{.summary = "List, show, retry or remove failed messages",
                                 .usage = "consoomer failed list|show|retry|remove TARGET [ID...] [FLAGS]",
                                 .about = "Work on the failed messages in a RabbitMQ or SQL queue. As TARGET, give the "
                                          "queue that holds them, or give the worker's own DSN and add --parked.",
                                 .examples = R"(  consoomer failed list - --parked --group
  consoomer failed retry dead -c messenger.yaml --type 'App\Message\Deliver'
)"};

inline constexpr HelpText failed_list{
    .summary = "List messages, or count them by error",
    .usage = "consoomer failed list TARGET [ID...] [FLAGS]",
    .about = "List the messages of a queue, oldest first, with their last error, and leave them there.",
    .examples = R"(  consoomer failed list - --parked
  consoomer failed list dead -c messenger.yaml --group
)"};

inline constexpr HelpText failed_show{.summary = "Show the errors, headers and body of messages",
                                      .usage = "consoomer failed show TARGET ID...|SELECTORS|--all [FLAGS]",
                                      .about = "Show messages of a queue in full, and leave them there.",
                                      .examples = R"(  consoomer failed show - --parked 17
  consoomer failed show dead --all -c messenger.yaml --json > dead.json
)"};

inline constexpr HelpText failed_retry{
    .summary = "Send messages back to where they came from",
    .usage = "consoomer failed retry TARGET ID...|SELECTORS|--all [FLAGS]",
    .about = "Send each message back to the queue that it came from, with a fresh retry count, and remove it here once "
             "that is confirmed. Messages that arrive meanwhile, or that a worker holds, are left alone. On a "
             "terminal, the command asks before it sends more than 1000.",
    .examples = R"(  consoomer failed retry - --parked 17 18
  consoomer failed retry - --parked --error timeout --newer-than 2h --rate 50/s
  consoomer failed retry dead --all -c messenger.yaml
)"};

inline constexpr HelpText failed_remove{
    .summary = "Delete messages for good",
    .usage = "consoomer failed remove TARGET ID...|SELECTORS|--all [FLAGS]",
    .about = "Say how many messages match, ask, and delete them. Those that arrive meanwhile, or that a worker holds, "
             "are left alone.",
    .examples = R"(  consoomer failed remove - --parked 17
  consoomer failed remove dead --type 'App\Message\Old' -c messenger.yaml -y
)"};

inline constexpr HelpText purge{
    .summary = "Delete all waiting messages",
    .usage = "consoomer purge TARGET [--yes]",
    .about = "Say how many messages wait in the queues of TARGET, ask, and delete them. Messages that a consumer holds "
             "stay, and so do those in RabbitMQ's delay queues.",
    .examples = R"(  consoomer purge -
  consoomer purge old --config messenger.yaml --yes
)"};

inline constexpr HelpText prune{
    .summary = "Delete unused delay queues and old stored bodies",
    .usage = "consoomer prune TARGET [--management URL] [--older-than TIME] [--yes]",
    .about =
        "With the management API, list TARGET's empty delay queues, ask, and delete those that nobody sends to. This "
        "loses no message. With --older-than, ask and delete the old bodies in TARGET's store for large messages. A "
        "message whose body is deleted is lost. TARGET may also be the store's own file:// or s3:// URL.",
    .examples = R"(  consoomer prune - --management http://localhost:15672
  consoomer prune - --older-than 30d --dry-run
  consoomer prune s3://bodies/orders --older-than 30d --yes
)"};

inline constexpr HelpText doctor{
    .summary = "Find out why a connection or queue does not work",
    .usage = "consoomer doctor TARGET [FLAGS]",
    .about =
        "Try the host name, TCP, TLS, the login, the vhost and the queues, and send a test message through a temporary "
        "queue. Say what to do about the first step that fails, and warn of risky settings and of backlogs with no "
        "consumer. With the management API, also check bindings, alarms, rights, dead-letter routes and policies, and "
        "print a command that fixes each problem. This changes none of your queues or messages.",
    .examples = R"(  consoomer doctor -
  consoomer doctor deliver --config messenger.yaml
)"};

inline constexpr HelpText completion{
    .summary = "Print the completion script for a shell",
    .usage = "consoomer completion SHELL",
    .about = "Print the script that lets bash, zsh or fish complete commands, flags and the names of transports. If "
             "consoomer is installed, the shells find these scripts by themselves.",
    .examples = R"(  consoomer completion bash > /etc/bash_completion.d/consoomer
  consoomer completion fish | source
  source <(consoomer completion zsh)
)"};

} // namespace help

} // namespace consoomer::cli
