# AsyncTransport and AsyncBus are defined in detail, because one definition serves both kinds of Asio. This filter shows
# Doxygen each class under the name that programs use. It empties lines and deletes none, so warnings keep their place.

s/^namespace consoomer::detail::CONSOOMER_ASIO_ADAPTER \{/namespace consoomer {/
s/^using (Boost)?Async(Transport|Bus) = detail::.*/using \1Async\2 = Async\2;/
s/^using Async(Transport|Bus) = .*//

# In async_bus.hpp, a helper class comes first, and it stays in detail.
/^class CONSOOMER_API AsyncDispatcher/,/^\};/ s/^\};/}; } namespace consoomer::messenger {/
s/^template <class Launcher>$//
s/decltype\(Launcher::executor\)/asio::any_io_executor/
s/net::any_io_executor/asio::any_io_executor/

# Name the header that a program includes, in place of the one that holds the definition.
s|^class AsyncTransport |/** @headerfile "" <consoomer/asio.hpp> */ &|
s|^struct AsyncConsumeOptions |/** @headerfile "" <consoomer/asio.hpp> */ &|
s|^class AsyncBus |/** @headerfile "" <consoomer/messenger/asio.hpp> */ &|

# The base of UnreadableReply is in detail, so show the nearest public one.
s/: public detail::OtherMessageUnreadable/: public DecodeError/
