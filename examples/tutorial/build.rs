fn main() -> warpfold_builder::Result<()> {
    warpfold_builder::compile_ops(&["src/bin/fold/above.rs"])
}
