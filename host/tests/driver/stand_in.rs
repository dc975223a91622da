//! Building the stand-in driver, and loading it into this process.

use std::process::Command;
use std::sync::{LazyLock, Mutex, MutexGuard, PoisonError};

use libloading::Library;
use tempfile::TempDir;
use warpfold::gpu::Gpu;
use warpfold::gpu::cust::memory::DeviceCopy;
use warpfold::gpu::cust::prelude::{DeviceBuffer, Stream, StreamFlags};

/// The variable that holds more flags for the C compiler.
pub const FLAGS: &str = "STAND_IN_FLAGS";

/// A folder that holds the stand-in, under the driver's name.
pub fn build() -> TempDir {
    let folder = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
    let mut cc = Command::new("cc");
    cc.args(["-shared", "-fPIC", "-Wl,-Bsymbolic,-soname,libcuda.so.1"]).args(std::env::var(FLAGS));
    cc.arg(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/driver/stand_in.c"));
    assert!(cc.arg("-o").arg(folder.path().join("libcuda.so.1")).status().unwrap().success());
    folder
}

/// As `notes` in `stand_in.c`.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Notes {
    pub workspace: u64,
    pub launches: u64,
    pub allocations: u64,
    pub frees: u64,
    pub default_stream_uses: u64,
    pub event_waits: u64,
    pub event_records: u64,
    pub uploaded: [u64; 256],
}

/// One test's turn with the stand-in.
pub struct StandIn {
    pub gpu: Gpu,
    library: MutexGuard<'static, Library>,
}

impl StandIn {
    /// Once it is loaded, whoever asks for a library of the driver's name gets this one.
    pub fn take() -> Self {
        static LIBRARY: LazyLock<Mutex<Library>> = LazyLock::new(|| {
            // SAFETY: it has no initialisers.
            Mutex::new(unsafe { Library::new(build().path().join("libcuda.so.1")) }.unwrap())
        });
        let library = LIBRARY.lock().unwrap_or_else(PoisonError::into_inner);
        let gpu = Gpu::new(0).unwrap();
        assert_eq!(gpu.name(), "Stand-in");
        gpu.make_current().unwrap();
        Self { gpu, library }
    }

    pub fn notes(&self) -> Notes {
        // SAFETY: the symbol is such a struct, and no other test is using the driver.
        unsafe { self.library.get::<*const Notes>(b"notes").unwrap().read() }
    }
}

pub fn stream() -> Stream {
    Stream::new(StreamFlags::DEFAULT, None).unwrap()
}

pub fn buffer<T: DeviceCopy>(len: usize) -> DeviceBuffer<T> {
    // SAFETY: no test reads it.
    unsafe { DeviceBuffer::uninitialized(len) }.unwrap()
}
