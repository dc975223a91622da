fn main() -> warpfold_builder::Result<()> {
    warpfold_builder::compile_ops(&["src/top_two.rs"])
}
