//! Names the shared library. The name has no version, since the ABI only ever grows.

fn main() {
    if std::env::var("CARGO_CFG_TARGET_OS").is_ok_and(|os| os == "linux") {
        println!("cargo::rustc-cdylib-link-arg=-Wl,-soname,libamdmem.so");
    }
}
