fn main() -> std::process::ExitCode {
    weirgate::main()
}
