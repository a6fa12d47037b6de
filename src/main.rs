fn main() -> std::process::ExitCode {
    asp::main()
}
