fn main() -> std::process::ExitCode {
    hivetune::run()
}
