//! Touching a mapped page that its file has lost raises SIGBUS. This turns it into a message.

use std::path::Path;

/// Names `path` in any bus error from now on, which ends the program with the status of bad input.
#[cfg(unix)]
pub fn blame(path: &Path) {
    use std::sync::atomic::{AtomicBool, AtomicPtr, Ordering};

    static MESSAGE: AtomicPtr<String> = AtomicPtr::new(std::ptr::null_mut());
    static IS_REPORTED: AtomicBool = AtomicBool::new(false);

    extern "C" fn report(_signal: libc::c_int) {
        // Other threads fault too. They return, and fault again, until the first has ended them.
        if !IS_REPORTED.swap(true, Ordering::Relaxed) {
            // SAFETY: a message is stored before this handler is set, and is never freed. Both
            // calls are safe in a signal handler.
            unsafe {
                let message = &*MESSAGE.load(Ordering::Acquire);
                libc::write(libc::STDERR_FILENO, message.as_ptr().cast(), message.len());
                libc::_exit(2);
            }
        }
    }

    let name = crate::console::printable(&path.to_string_lossy());
    let cause = "the file shrank while it was being read, or its storage failed";
    let message = Box::new(format!("error: {name}: {cause}\n"));
    MESSAGE.store(Box::into_raw(message), Ordering::Release);
    // SAFETY: `report` has the signature of a handler, and does only what a handler may.
    unsafe { libc::signal(libc::SIGBUS, report as *const () as libc::sighandler_t) };
}

/// Other systems do not let a mapped file shrink.
#[cfg(not(unix))]
pub fn blame(_path: &Path) {}
