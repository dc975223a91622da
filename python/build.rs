//! Keeps the module's calls to the driver going through warpfold's own forwarding functions, even
//! when another package has already made libcuda's symbols global.

fn main() {
    if std::env::var("CARGO_CFG_TARGET_OS").is_ok_and(|system| system == "linux") {
        println!("cargo::rustc-link-arg-cdylib=-Wl,-Bsymbolic");
    }
    println!("cargo::rerun-if-changed=build.rs");
}
