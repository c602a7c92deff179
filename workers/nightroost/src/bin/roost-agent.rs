fn main() -> std::process::ExitCode {
    roost_runner::main()
}
