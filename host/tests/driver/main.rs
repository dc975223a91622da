//! What warpfold asks of the driver, and does when it fails. These need no GPU: they build
//! `stand_in.c`, and use it in place of the driver.

#![cfg(target_os = "linux")]

mod buffers;
mod failures;
mod stand_in;
mod workspaces;
