#pragma once

#include <stop_token>

namespace consoomer::cli {

/// Waits for the program at the other end of stdout, if stdout is a pipe. Any other stdout counts as read at once.
///
/// A pipe accepts 64 KiB that nobody may ever read, so a successful write does not show that a message has arrived.
class ReaderPipe {
public:
    /// Waits until all is read or the pipe is closed, so that `head` cannot swallow more lines than it shows. A reader
    /// that takes over a second is not waited for again until it has caught up.
    void keep_step();
    /// Waits until all is read or the pipe is closed, while the reader takes something every five seconds: one that
    /// waits for our end first would never start. After `stop` it gets one second in all.
    void drain(const std::stop_token& stop);

private:
    void wait_for_reader();

    bool reader_lags_ = false;
};

} // namespace consoomer::cli
