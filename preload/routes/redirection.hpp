#pragma once

/// A search that starts behind us, as one in libc's own handle does, finds libc's functions and not ours. So,
/// once a program is about to make one, libc's dynamic symbols are pointed at our entry points. Where that
/// cannot be done the process stays on TCP. Call these inside an entry, with nothing locked.
namespace usersmc::redirection {

/// The code at `caller` is about to be given `found` by a search of one library and those that it needs.
void before_handing_out(const void* found, const void* caller) noexcept;
/// The code at `caller` is about to search for `name` in a way that may pass over us.
void before_search(const char* name, const void* caller) noexcept;
/// A library is about to be loaded with RTLD_DEEPBIND.
void before_deep_binding() noexcept;

}  // namespace usersmc::redirection
