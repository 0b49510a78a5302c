//! The `pilotlight` command. It lives in the library's `cli` module, to share its private parts.

fn main() -> std::process::ExitCode {
    pilotlight::cli_main()
}
