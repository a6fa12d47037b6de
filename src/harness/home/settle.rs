//! Carries what a harness changed in a generated home on to where it belongs.
//!
//! A login or a logout goes to the user's own folder, where the plain harness looks. Any other
//! change becomes one of the [`Choices`].

use std::path::Path;

use super::ledger::{Ledger, WatchedFile};
use super::{Choices, USER_LINK, format};
use crate::base::context::Context;
use crate::base::error::Result;
use crate::base::home::Area;
use crate::base::locks::{FileLock, Sharing};
use crate::base::syntax::{self, JsonObject};
use crate::base::user_file::PendingWrite;
use crate::base::{files, limits, os};

/// Settles every home. Call it before homes are deleted.
pub(crate) fn settle_all(ctx: &Context) -> Result<()> {
    for home in files::children(&ctx.home.area(Area::Homes))? {
        settle_one(ctx, &home.path())?;
    }
    Ok(())
}

/// Waits for the process `pid`, which has become the harness, and then settles its home.
pub(crate) fn settle_when_run_ends(ctx: &Context, home: &Path, pid: u32) -> Result<()> {
    os::process::wait_for_parent(pid)?;
    settle_one(ctx, home)?;
    Ok(())
}

/// Whether a home is in use, or has changes that are not settled.
pub(super) fn may_have_news(home: &Path) -> Result<bool> {
    let Some(ledger) = Ledger::read(home)? else {
        return Ok(false);
    };
    Ok(FileLock::try_acquire(home, Sharing::Exclusive)?.is_none() || !ledger.is_untouched(home)?)
}

/// Returns whether there was anything to settle.
pub(super) fn settle_one(ctx: &Context, home: &Path) -> Result<bool> {
    let user = match Ledger::read(home)? {
        Some(ledger) if !ledger.is_untouched(home)? => ledger.user,
        _ => return Ok(false),
    };
    let (mut choices, _lock) = Choices::lock(ctx, &user)?;
    // Another command may have settled it while this one waited for the lock.
    let Some(mut ledger) = Ledger::read(home)? else {
        return Ok(true);
    };
    // A home that was restored from a copy without its links has seen no logout.
    if home.join(USER_LINK).is_symlink() {
        for name in &ledger.login_links {
            settle_login_link(&home.join(name), &user.join(name))?;
        }
    }
    let mut settled = Vec::new();
    for (position, file) in ledger.files.iter().enumerate() {
        if !file.has_changed(home)? {
            continue;
        }
        let stamp = file.current_stamp(home)?;
        let after = match format::read(&home.join(&file.name)) {
            Ok(after) => after,
            Err(error) => {
                // A live harness may be halfway through writing it.
                tracing::debug!("not settling a file that cannot be read: {error}");
                continue;
            }
        };
        if stamp.is_some()
            && let Some(before) = file.baseline(home)?
        {
            let own_file = user.join(&file.name);
            carry_login_keys(file, &own_file, &before, &after)?;
            if ledger.keeps_choices {
                let own = format::read(&own_file)?;
                choices.record(
                    &file.name,
                    &own,
                    &without_login(file, &before),
                    &without_login(file, &after),
                );
            }
        }
        settled.push((position, stamp, after));
    }
    // The choices are saved first: if this process is killed, a change is then recorded twice
    // rather than lost.
    choices.save(ctx, &user)?;
    for (position, stamp, content) in settled {
        ledger.wanted.clear();
        ledger.files[position].remember(home, stamp, &content)?;
    }
    ledger.save(home)?;
    Ok(true)
}

fn without_login(file: &WatchedFile, content: &JsonObject) -> JsonObject {
    let mut content = content.clone();
    content.retain(|key, _| !file.login_keys.contains(key));
    content
}

/// A missing link is a logout, and a file in its place is a login after that. Neither undoes a
/// login that the user has made in the plain harness since.
fn settle_login_link(link: &Path, own: &Path) -> Result<()> {
    if link.is_symlink() {
        return Ok(());
    }
    // Removing the link changed its folder, so the folder's time is that of the logout or later.
    let evidence = if link.exists() {
        link
    } else {
        link.parent().unwrap_or(link)
    };
    let happened = fs_err::metadata(evidence)?.modified()?;
    let is_superseded = match files::optional(fs_err::metadata(own))? {
        Some(metadata) => metadata.modified()? > happened,
        None => false,
    };
    if !is_superseded {
        if let Some(login) = files::read_bytes(link, limits::RECORD_BYTES)? {
            tracing::debug!("carrying a login to {}", own.display());
            write_login(own, &login)?;
        } else {
            tracing::debug!("carrying a logout to {}", own.display());
            files::remove(own)?;
        }
    }
    files::relink(link, own)
}

/// Changes only the login in the user's own JSON file.
fn carry_login_keys(
    file: &WatchedFile,
    own: &Path,
    before: &JsonObject,
    after: &JsonObject,
) -> Result<()> {
    let changed: Vec<&String> = file
        .login_keys
        .iter()
        .filter(|key| before.get(*key) != after.get(*key))
        .collect();
    if changed.is_empty() {
        return Ok(());
    }
    let text = files::read_text(own, limits::RECORD_BYTES)?.unwrap_or_default();
    let mut content = format::read(own)?;
    for key in changed {
        // If the user has changed the login in the plain harness meanwhile, that one stands.
        if content.get(key) != before.get(key) {
            continue;
        }
        match after.get(key) {
            Some(value) => content.insert(key.clone(), value.clone()),
            None => content.shift_remove(key),
        };
    }
    tracing::debug!("carrying a changed login to {}", own.display());
    let lines = files::without_bom(&text).split_inclusive('\n');
    let heading: String = lines.take_while(|line| line.starts_with("//")).collect();
    write_login(own, (heading + &syntax::pretty(&content)?).as_bytes())
}

fn write_login(own: &Path, bytes: &[u8]) -> Result<()> {
    if own.exists() {
        // The user's file may be a link into their dotfiles.
        PendingWrite::overwriting(own, bytes)?.commit()?;
        files::set_mode(own, 0o600)
    } else {
        files::replace_private(own, bytes)
    }
}
