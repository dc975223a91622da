//! Replaces a file in one step.

use std::fs::{self, File};
use std::io::{self, BufWriter, Write};
use std::path::Path;

/// Fills a temporary file beside `path`, then renames it. A link is followed, and an existing
/// file's permissions are kept.
pub(super) fn write(
    path: &Path,
    contents: impl FnOnce(&mut dyn Write) -> io::Result<()>,
) -> io::Result<()> {
    let fill = |file: &File| {
        let mut writer = BufWriter::new(file);
        contents(&mut writer)?;
        writer.flush()
    };
    let (target, permissions) = match fs::metadata(path) {
        // Renaming would put a plain file in the place of a pipe or a device.
        Ok(existing) if !existing.is_file() => return fill(&File::create(path)?),
        Ok(existing) if existing.permissions().readonly() => {
            return Err(io::Error::new(io::ErrorKind::PermissionDenied, "the file is read-only"));
        }
        Ok(existing) => (fs::canonicalize(path)?, Some(existing.permissions())),
        Err(error) if error.kind() == io::ErrorKind::NotFound => (std::path::absolute(path)?, None),
        Err(error) => return Err(error),
    };
    let folder = target.parent().ok_or(io::ErrorKind::InvalidInput)?;
    let complete = |file: &File| {
        permissions.clone().map_or(Ok(()), |permissions| file.set_permissions(permissions))?;
        fill(file)?;
        file.sync_all()
    };
    let mut names = tempfile::Builder::new();
    names.prefix(".warpfold");
    #[cfg(target_os = "linux")]
    if let Some((file, handle)) = unnamed_in(folder) {
        use rustix::fs::{AtFlags, CWD, linkat};
        complete(&file)?;
        let link = |name: &Path| Ok(linkat(CWD, &handle, CWD, name, AtFlags::SYMLINK_FOLLOW)?);
        return Ok(names.make_in(folder, link)?.persist(&target)?);
    }
    // `create_new` gives the mode of any new file, where `tempfile_in` would give a private one.
    let temporary = names.make_in(folder, |path| File::create_new(path))?;
    complete(temporary.as_file())?;
    temporary.persist(&target)?;
    Ok(())
}

/// A file with no name yet, so that Ctrl-C leaves nothing behind, and a path by which to give it
/// one. Not every file system has such files.
#[cfg(target_os = "linux")]
fn unnamed_in(folder: &Path) -> Option<(File, std::path::PathBuf)> {
    use std::os::fd::AsRawFd;

    use rustix::fs::{Mode, OFlags, open};

    let flags = OFlags::TMPFILE | OFlags::WRONLY | OFlags::CLOEXEC;
    let file = File::from(open(folder, flags, Mode::from_raw_mode(0o666)).ok()?);
    let handle = Path::new("/proc/self/fd").join(file.as_raw_fd().to_string());
    handle.exists().then_some((file, handle))
}
