//! The program. The Python package runs the same command line.

use std::process::ExitCode;

// Keeps freed memory, where the system's allocator would hand each large tensor back.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> ExitCode {
    scorebound::cli::main(std::env::args_os()).into()
}
