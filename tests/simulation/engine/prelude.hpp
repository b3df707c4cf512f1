#pragma once
// Comes before the first line of each of the engine's files. The standard library's atomics are made of these
// built-ins, and the engine's locks of atomics, so the scheduler gets a turn at every one.
#include "tests/simulation/engine/boundary.hpp"

template <class T>
[[gnu::always_inline]] inline T* after_a_turn(T* address) noexcept {
    simulated_atomic(address);
    return address;
}

#define __atomic_load(at, ...) __atomic_load(::after_a_turn(at), __VA_ARGS__)
#define __atomic_load_n(at, ...) __atomic_load_n(::after_a_turn(at), __VA_ARGS__)
#define __atomic_store(at, ...) __atomic_store(::after_a_turn(at), __VA_ARGS__)
#define __atomic_store_n(at, ...) __atomic_store_n(::after_a_turn(at), __VA_ARGS__)
#define __atomic_exchange(at, ...) __atomic_exchange(::after_a_turn(at), __VA_ARGS__)
#define __atomic_exchange_n(at, ...) __atomic_exchange_n(::after_a_turn(at), __VA_ARGS__)
#define __atomic_compare_exchange(at, ...) __atomic_compare_exchange(::after_a_turn(at), __VA_ARGS__)
#define __atomic_compare_exchange_n(at, ...) __atomic_compare_exchange_n(::after_a_turn(at), __VA_ARGS__)
#define __atomic_fetch_add(at, ...) __atomic_fetch_add(::after_a_turn(at), __VA_ARGS__)
#define __atomic_fetch_sub(at, ...) __atomic_fetch_sub(::after_a_turn(at), __VA_ARGS__)
#define __atomic_fetch_and(at, ...) __atomic_fetch_and(::after_a_turn(at), __VA_ARGS__)
#define __atomic_fetch_or(at, ...) __atomic_fetch_or(::after_a_turn(at), __VA_ARGS__)
#define __atomic_fetch_xor(at, ...) __atomic_fetch_xor(::after_a_turn(at), __VA_ARGS__)
#define __atomic_add_fetch(at, ...) __atomic_add_fetch(::after_a_turn(at), __VA_ARGS__)
#define __atomic_sub_fetch(at, ...) __atomic_sub_fetch(::after_a_turn(at), __VA_ARGS__)
#define __atomic_and_fetch(at, ...) __atomic_and_fetch(::after_a_turn(at), __VA_ARGS__)
#define __atomic_or_fetch(at, ...) __atomic_or_fetch(::after_a_turn(at), __VA_ARGS__)

// The processor's own clock would keep a seed from replaying.
#define __builtin_ia32_rdtsc() static_cast<unsigned long long>(::simulated_nanoseconds())
