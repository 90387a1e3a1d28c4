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
    .about = "Inspect, feed, work and repair RabbitMQ queues and SQL queues. TARGET is a DSN, - for "
             "the DSN in CONSOOMER_DSN (which keeps its password out of the process list), or the name of a transport "
             "with --config FILE, or with an application's --project DIR. Exit status: 0 done, 1 failed, 2 "
             "wrong usage or configuration.",
    .examples = R"(  export CONSOOMER_DSN='amqp-consoomer://localhost/%2f/orders?queue=billing'
  consoomer doctor -
  consoomer work - -- ./handle.py
  consoomer stats - --watch
  consoomer send --help
)"};

inline constexpr HelpText check{
    .summary = "Show the effective options, without connecting",
    .usage = "consoomer check TARGET [--json]\n       consoomer check --config FILE | --project DIR [--json]",
    .about = "Validate TARGET and show every option as it will be used, under its DSN name and in the DSN's units. It "
             "makes no connection and never shows the password. With a config and no TARGET, say of each transport "
             "whether it can be inspected, sent to and worked, or why not.",
    .examples = R"(  consoomer check 'amqp-consoomer://localhost/%2f/orders?queue=billing'
  consoomer check deliver --config messenger.yaml --json
  consoomer check --project /srv/shop
)"};

inline constexpr HelpText setup{
    .summary = "Create exchanges, queues, bindings and tables",
    .usage = "consoomer setup TARGET [FLAGS]\n       consoomer setup --config FILE [FLAGS]",
    .about = "Create what TARGET, or every transport of a config, needs and does not have yet, whatever auto_setup "
             "says. With --worker or a config, that includes the queues in which a worker retries and parks messages. "
             "It deletes "
             "no queue or message, so it is safe to repeat.",
    .examples = R"(  consoomer setup -
  consoomer setup - --worker --retry-delays 1s,10s,5m
  consoomer setup - --delay 30s --delay 1h --routing-key eu
  consoomer setup --config messenger.yaml
  consoomer setup postgresql://app@db/shop --outbox --inbox --print-sql
)"};

inline constexpr HelpText relay{
    .summary = "Send the committed rows of an outbox",
    .usage = "consoomer relay DATABASE TARGET [FLAGS]\n       consoomer relay DATABASE [TARGET] --config FILE [FLAGS]",
    .about = "Send the rows of the outbox in DATABASE to TARGET, in order, and delete each after its confirm. With a "
             "config, each row goes to the transport that it names, and TARGET is for those that name none. Of several "
             "relays one is active, and the others stand by. As DATABASE, doctrine://default reads DATABASE_URL, which "
             "keeps its password out of the process list.",
    .examples = R"(  consoomer relay postgresql://app@db/shop -
  consoomer relay doctrine://default --config messenger.yaml
)"};

inline constexpr HelpText send{
    .summary = "Send messages and wait for their confirms",
    .usage = "consoomer send TARGET [BODY] [FLAGS]",
    .about =
        "Send BODY or stdin as one message, or with --lines as many. With --json it restores what consume --json or "
        "peek --json wrote. It exits with 0 only when all are confirmed, "
        "and otherwise names the lines that were not.",
    .examples = R"(  consoomer send - '{"id":1}' --header tenant=acme --delay 30s
  consoomer send - --lines --routing-key eu < orders.jsonl
  consoomer send - --json < backup.jsonl
  consoomer send async '{"id":1}' -c messenger.yaml -H 'type=App\Message\Ping'
)"};

inline constexpr HelpText consume{
    .summary = "Take messages off the queues and print them",
    .usage = "consoomer consume TARGET [FLAGS]",
    .about = "Print one body a line. A message is removed from its queue once it is written; if the pipe closes, the "
             "rest go back. A file or pipe gets the exact bytes, and a terminal gets control characters escaped. In "
             "JSON a body that is not UTF-8 is base64, and body_encoding says so.",
    .examples = R"(  consoomer consume - --count 1
  consoomer consume - --json --idle-timeout 2s > backup.jsonl
  consoomer consume - --parked --json --count 1
)"};

inline constexpr HelpText peek{
    .summary = "Show messages and leave them in their queue",
    .usage = "consoomer peek TARGET [FLAGS]",
    .about = "Print messages from the head of the queue as consume does, and leave them in their order. RabbitMQ marks "
             "them as redelivered. A quorum queue counts that toward its delivery limit, so one that may have such a "
             "limit is refused.",
    .examples = R"(  consoomer peek - --count 3
  consoomer peek - --parked --json > backup.jsonl
)"};

inline constexpr HelpText move{
    .summary = "Move messages to another queue, broker or table",
    .usage = "consoomer move FROM TO [FLAGS]",
    .about = "Send the messages that are in FROM now to TO, with their headers and properties as they are, and remove "
             "each once that is confirmed. If it is cut off, nothing is lost, and running it again continues.",
    .examples = R"(  consoomer move - 'sqlite:///dead.db?queue_name=billing' --parked
  consoomer move old new --config messenger.yaml --rate 500/s
)"};

inline constexpr HelpText work{
    .summary = "Run a command for each message, with retries",
    .usage = "consoomer work DSN [FLAGS] -- COMMAND...\n"
             "       consoomer work TRANSPORT... --config FILE [FLAGS] -- COMMAND...",
    .about = "Run COMMAND, with no shell, for each message of any type. The body is on its stdin, and CONSOOMER_TYPE, "
             "CONSOOMER_RETRY_COUNT, CONSOOMER_HEADERS and more are in its environment. Exit status 0 acks, 65 parks "
             "the message at once, and anything else is retried first: by default three times, after about 1, 2 and 4 "
             "seconds. A DSN's parked messages wait in the queue QUEUE.failed. SIGTERM or Ctrl-C lets running commands "
             "finish.",
    .examples = R"(  consoomer work - --retry-delays 1s,10s,5m -- ./handle.py
  consoomer work - --threads 8 --order-by account --rate 100/s -- ./handle.py
  consoomer work inbox deliver -c FILE --metrics 127.0.0.1:9464 -- ./handle.py
)"};

inline constexpr HelpText stats{
    .summary = "Count the messages and consumers of each queue",
    .usage = "consoomer stats TARGET [FLAGS]\n       consoomer stats --config FILE [FLAGS]",
    .about =
        "Show the ready messages and the consumers of each queue, and for SQL queues the delayed and claimed rows. "
        "With the management API it adds RabbitMQ's unacked and delayed messages, and the rates in and out. "
        "A DSN's queue of failed messages is shown too, once it exists. It creates nothing and takes no message.",
    .examples = R"(  consoomer stats - --json
  consoomer stats --config messenger.yaml --watch
)"};

inline constexpr HelpText failed{.summary = "List, show, retry or remove failed messages",
                                 .usage = "consoomer failed list|show|retry|remove TARGET [ID...] [FLAGS]",
                                 .about =
                                     "Deal with the messages of a RabbitMQ or SQL queue. Give the queue that holds the "
                                     "failed messages, or the worker's own DSN and --parked.",
                                 .examples = R"(  consoomer failed list - --parked --group
  consoomer failed retry dead -c messenger.yaml --type 'App\Message\Deliver'
)"};

inline constexpr HelpText failed_list{
    .summary = "One line for each message, or for each kind",
    .usage = "consoomer failed list TARGET [ID...] [FLAGS]",
    .about = "List the messages of a queue, oldest first, with their last error, and leave them there.",
    .examples = R"(  consoomer failed list - --parked
  consoomer failed list dead -c messenger.yaml --group
)"};

inline constexpr HelpText failed_show{.summary = "Errors, headers and body in full",
                                      .usage = "consoomer failed show TARGET ID...|SELECTORS|--all [FLAGS]",
                                      .about = "Show messages of a queue in full, and leave them there.",
                                      .examples = R"(  consoomer failed show - --parked 17
  consoomer failed show dead --all -c messenger.yaml --json > dead.json
)"};

inline constexpr HelpText failed_retry{
    .summary = "Send messages back to where they came from",
    .usage = "consoomer failed retry TARGET ID...|SELECTORS|--all [FLAGS]",
    .about = "Send each message back to the queue that it came from, with fresh retries, and remove it here once "
             "that is confirmed. Messages that arrive meanwhile, or that a worker holds, are left alone. A terminal "
             "is asked before more than 1000 are sent.",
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
        "With the management API, list TARGET's empty delay queues, ask, and delete those that nobody sends to; no "
        "message is lost. With --older-than, ask and delete the old objects of its claim check; a message that "
        "still refers to one is lost. TARGET may also be a store's file:// or s3:// URL.",
    .examples = R"(  consoomer prune - --management http://localhost:15672
  consoomer prune - --older-than 30d --dry-run
  consoomer prune s3://bodies/orders --older-than 30d --yes
)"};

inline constexpr HelpText doctor{
    .summary = "Find out why it does not work",
    .usage = "consoomer doctor TARGET [FLAGS]",
    .about = "Check the name, TCP, TLS, login, vhost, topology and a round trip on a private queue, and say what to do "
             "about the first that fails. It warns of risky settings and of backlogs with no consumer, and changes "
             "none of your topology or messages. With the management API it also checks bindings, alarms, rights, "
             "dead-letter routes and policies, and prints the command that mends each.",
    .examples = R"(  consoomer doctor -
  consoomer doctor deliver --config messenger.yaml
)"};

inline constexpr HelpText completion{
    .summary = "Print the completion script for a shell",
    .usage = "consoomer completion SHELL",
    .about = "Print the script that lets bash, zsh or fish complete commands, flags, and the transports of a config "
             "that is named earlier on the line. An installation has put these where the shells look already.",
    .examples = R"(  consoomer completion bash > /etc/bash_completion.d/consoomer
  consoomer completion fish | source
  source <(consoomer completion zsh)
)"};

} // namespace help

} // namespace consoomer::cli
