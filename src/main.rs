//! The `csilab` command.

// A run makes tens of thousands of small allocations.
#[cfg(all(feature = "mimalloc", target_os = "linux"))]
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> std::process::ExitCode {
    // In milliseconds. With the default second, freed pages add up to 20 MB to a large run's peak.
    #[cfg(all(feature = "mimalloc", target_os = "linux"))]
    mimalloc::option_set(mimalloc::sys::mi_option_purge_delay, 50);
    csilab::cli::main()
}
