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
    // `create_new` gives the mode of any new file, where `tempfile_in` would give a private one.
    let temporary = tempfile::Builder::new()
        .prefix(".warpfold")
        .make_in(folder, |path| File::create_new(path))?;
    if let Some(permissions) = permissions {
        temporary.as_file().set_permissions(permissions)?;
    }
    fill(temporary.as_file())?;
    temporary.as_file().sync_all()?;
    temporary.persist(&target)?;
    Ok(())
}
