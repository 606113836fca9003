//! The `hetmr` command.

fn main() -> std::process::ExitCode {
    hetmr::main()
}
