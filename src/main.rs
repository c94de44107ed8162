fn main() -> std::process::ExitCode {
    otolith::internal::main()
}
