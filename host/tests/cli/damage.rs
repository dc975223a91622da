//! Sound files, damaged: each is refused or read, with no panic and no large allocation.

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;
use std::fs;
use std::io::{Cursor, Write};
use std::path::Path;

use warpfold::files::{FileError, TensorFile};
use warpfold::{Device, Op, Reduction, Tensor};

use crate::{assert_refused, binary, fixtures, warpfold, with_file};

thread_local! {
    static LARGEST_ALLOCATION: Cell<usize> = const { Cell::new(0) };
}

struct Watched;

#[global_allocator]
static ALLOCATOR: Watched = Watched;

// SAFETY: every request goes to the system's allocator.
unsafe impl GlobalAlloc for Watched {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        LARGEST_ALLOCATION.set(LARGEST_ALLOCATION.get().max(layout.size()));
        // SAFETY: the caller's contract.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        // SAFETY: the caller's contract.
        unsafe { System.dealloc(pointer, layout) }
    }
}

fn damage(random: &mut fastrand::Rng, sound: &[u8]) -> Vec<u8> {
    let mut bytes = sound.to_vec();
    let at = random.usize(..bytes.len());
    match random.u8(..6) {
        0 => bytes.truncate(at),
        1 => bytes[at] ^= 1 << random.u8(..8),
        2 => bytes[at..].iter_mut().take(random.usize(1..9)).for_each(|byte| *byte = 0xff),
        3 => _ = bytes.remove(at),
        4 => bytes.insert(at, random.u8(..)),
        // A length or a count that lies.
        _ => {
            let digit = bytes[at..].iter().position(u8::is_ascii_digit).map_or(at, |n| at + n);
            bytes[digit..].iter_mut().take(random.usize(1..20)).for_each(|byte| *byte = b'9');
        }
    }
    bytes
}

/// The sum of each tensor.
fn sums(path: &Path, piped: bool) -> Vec<Result<Tensor, FileError>> {
    let file = if piped {
        TensorFile::from_reader("x", Cursor::new(fs::read(path).unwrap()), None)
    } else {
        // SAFETY: the file is in a folder of this test's own.
        unsafe { TensorFile::open(path, None) }
    };
    let sum = Reduction::new(Op::Sum);
    match file {
        Ok(file) => {
            (file.tensors()).map(|(_, tensor)| tensor?.reduce(&Device::cpu(), &sum)).collect()
        }
        Err(error) => vec![Err(error)],
    }
}

#[test]
fn damage_is_survived() {
    let folder = tempfile::tempdir().unwrap();
    let read = |name: &str| fs::read(fixtures().join(name)).unwrap();
    for shard in ["model-1.safetensors", "model-2.safetensors"] {
        fs::write(folder.path().join(shard), read(&format!("sharded/{shard}"))).unwrap();
    }
    let mut random = fastrand::Rng::with_seed(5);
    for (name, sound, piped) in [
        ("x.npy", read("f32_v1.npy"), false),
        ("x.npy", read("f32_v3.npy"), true),
        ("x.npz", read("stored.npz"), false),
        ("x.npz", read("deflated.npz"), false),
        ("x.safetensors", read("sharded/model-1.safetensors"), false),
        ("x.json", read("sharded/model.safetensors.index.json"), false),
        ("x.csv", "\u{feff}Title;\r\n\r\n\"a\";b\r\n1,5;\r\n-2;3e2\r\n".into(), false),
        ("x.csv", read("tables/whole/column_levels_named.csv"), false),
        ("x.txt", "# run\n\"a\" \"b\"\n\"1\" 0 1\n\n\"2\" NA 2.5\n# end".into(), true),
    ] {
        let path = folder.path().join(name);
        fs::write(&path, &sound).unwrap();
        let right: Vec<_> = sums(&path, piped).into_iter().flatten().collect();
        assert!(!right.is_empty(), "{name}");
        for round in 0..400 {
            let bytes = damage(&mut random, &sound);
            fs::write(&path, &bytes).unwrap();
            LARGEST_ALLOCATION.set(0);
            let read: Vec<_> = sums(&path, piped).into_iter().flatten().collect();
            assert!(LARGEST_ALLOCATION.get() < 4 << 20, "{name}, round {round}");
            // An archive has checksums, and the other binary formats state their size.
            let is_resized = bytes.len() != sound.len();
            match name {
                "x.npz" => assert!(read.iter().all(|sum| right.contains(sum)), "round {round}"),
                "x.npy" | "x.safetensors" if is_resized => assert_eq!(read, [], "round {round}"),
                _ => {}
            }
        }
    }
}

#[test]
fn a_piped_header_that_lies_allocates_little() {
    let mut bytes = include_bytes!("fixtures/f32_v1.npy").to_vec();
    let shape = bytes.windows(6).position(|text| text == b"(2, 3)").unwrap();
    bytes[shape..][..15].copy_from_slice(b"(99999, 99999)}");
    let file = TensorFile::from_reader("x", Cursor::new(bytes), None).unwrap();
    let sums = file.tensor("x").unwrap().reduce(&Device::cpu(), &Reduction::new(Op::Sum).axes([]));
    assert!(sums.unwrap_err().to_string().contains("truncated"));
    assert!(LARGEST_ALLOCATION.get() < 4 << 20);
}

/// An archive whose one member holds `contents`, and claims to be `declared` bytes long.
fn archive(contents: &[u8], declared: usize) -> Vec<u8> {
    let mut deflater = flate2::write::DeflateEncoder::new(Vec::new(), Default::default());
    deflater.write_all(contents).unwrap();
    let packed = deflater.finish().unwrap();
    let words = |words: &[usize]| words.iter().flat_map(|&n| (n as u32).to_le_bytes()).collect();
    let checksum = crc32fast::hash(&contents[..declared]) as usize;
    let sizes: Vec<u8> = words(&[0, checksum, packed.len(), declared, 5]);
    let local = [b"PK\x03\x04\x14\0\0\0\x08\0", &sizes[..], b"x.npy", &packed].concat();
    let central = [b"PK\x01\x02\x14\0\x14\0\0\0\x08\0", &sizes[..], &[0; 14], b"x.npy"].concat();
    let end = words(&[0x0605_4b50, 0, 0x1_0001, central.len(), local.len()]);
    [local, central, end, vec![0; 2]].concat()
}

#[test]
fn a_member_may_not_inflate_past_its_size() {
    let sound = include_bytes!("fixtures/f32_v1.npy");
    let padded = [&sound[..], &vec![0; 1 << 20]].concat();
    for bytes in [archive(&padded, sound.len()), archive(sound, sound.len() - 4)] {
        let (_folder, mut command) = with_file("x.npz", &bytes, "reduce sum");
        assert_refused(&mut command, 2, "inflates past its declared size");
    }
}

#[test]
fn a_deeply_nested_header_is_refused() {
    let bytes = [&b"\x93NUMPY\x01\0\xff\xff"[..], &[b'('; 0xfffe], b"\n"].concat();
    let (_folder, mut command) = with_file("x.npy", &bytes, "reduce sum");
    assert_refused(&mut command, 2, "not a Python dictionary");
}

#[cfg(target_os = "linux")]
#[test]
fn a_full_disk_is_reported() {
    assert_refused(&mut warpfold("reduce sum f32_v1.npy -o /dev/full"), 2, "No space left");
    let full = fs::File::create("/dev/full").unwrap();
    assert_refused(warpfold("stats sharded").stdout(full), 2, "No space left");
}

#[cfg(target_os = "linux")]
#[test]
fn an_interrupted_save_leaves_the_old_output() {
    use std::os::unix::process::ExitStatusExt;

    let folder = tempfile::tempdir().unwrap();
    let output = folder.path().join("out.npy");
    fs::write(&output, "old").unwrap();
    // Like Ctrl-C, the limit on a file's size kills with a signal, and always in mid-write.
    let script =
        r#"ulimit -c 0; ulimit -f 8; exec "$0" reduce max --random 99999 --axes none -o "$1""#;
    let mut shell = std::process::Command::new("sh");
    shell.args(["-c", script]).arg(binary()).arg(&output);
    assert!(shell.status().unwrap().signal().is_some());
    assert_eq!(fs::read(&output).unwrap(), b"old");
}
