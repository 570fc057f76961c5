//! Takes over the terminal, and gives it back however the program ends.

use std::io::{IsTerminal, Stdout, Write, stdout};
use std::mem::ManuallyDrop;

use anyhow::{Context, Result, ensure};
use crossterm::event::{
    DisableBracketedPaste, DisableMouseCapture, EnableBracketedPaste, EnableMouseCapture, KeyboardEnhancementFlags,
    PopKeyboardEnhancementFlags, PushKeyboardEnhancementFlags,
};
use crossterm::terminal::{self, EnterAlternateScreen, LeaveAlternateScreen};
use crossterm::{cursor, execute};
use ratatui::Terminal;
use ratatui::backend::CrosstermBackend;
use tokio::signal::unix::{Signal, SignalKind, signal};

use crate::files;

/// The terminal is never dropped: after a hang-up, that would panic while printing an error.
pub struct Screen(pub ManuallyDrop<Terminal<CrosstermBackend<Stdout>>>);

pub fn require() -> Result<()> {
    ensure!(stdout().is_terminal(), "the workbench needs a terminal; `hivetune check` prints the findings without one");
    let report = std::panic::take_hook();
    std::panic::set_hook(Box::new(move |panic| {
        leave();
        report(panic);
    }));
    Ok(())
}

impl Screen {
    pub fn enter() -> Result<Screen> {
        let screen = Screen(ManuallyDrop::new(Terminal::new(CrosstermBackend::new(stdout()))?));
        terminal::enable_raw_mode().context("cannot read keys from this terminal")?;
        execute!(stdout(), EnterAlternateScreen, EnableBracketedPaste, terminal::Clear(terminal::ClearType::All))?;
        Ok(screen)
    }

    /// With the mouse, and with Ctrl+Enter where the terminal can tell that from Enter. Others ignore the request.
    pub fn enter_for_editing() -> Result<Screen> {
        let screen = Screen::enter()?;
        execute!(
            stdout(),
            EnableMouseCapture,
            PushKeyboardEnhancementFlags(KeyboardEnhancementFlags::DISAMBIGUATE_ESCAPE_CODES)
        )?;
        Ok(screen)
    }
}

impl Drop for Screen {
    fn drop(&mut self) {
        leave();
    }
}

fn leave() {
    let _ = execute!(
        stdout(),
        PopKeyboardEnhancementFlags,
        DisableMouseCapture,
        DisableBracketedPaste,
        LeaveAlternateScreen,
        cursor::Show
    );
    let _ = terminal::disable_raw_mode();
}

/// Copies by OSC 52, which reaches the user's own clipboard over SSH.
pub fn copy(text: &str) -> Result<()> {
    Ok(execute!(
        stdout(),
        crossterm::clipboard::CopyToClipboard::to_clipboard_from(crate::syntax::quote::printable_script(text))
    )?)
}

pub async fn edit_outside(text: &str) -> Result<String> {
    let named = ["VISUAL", "EDITOR"]
        .into_iter()
        .filter_map(|name| std::env::var(name).ok())
        .find(|editor| !editor.trim().is_empty());
    let command = shell_words::split(named.as_deref().unwrap_or("vi")).context("cannot read $EDITOR")?;
    let (program, arguments) = command.split_first().context("$EDITOR names no program")?;
    let mut file = tempfile::Builder::new().suffix(".sql").tempfile()?;
    file.write_all(text.as_bytes())?;
    let status = tokio::process::Command::new(program).args(arguments).arg(file.path()).status().await;
    ensure!(
        status.with_context(|| format!("cannot start {program}; set $EDITOR"))?.success(),
        "{program} failed, so the text is as it was"
    );
    files::read_text(file.path())
}

/// The signals that end a screen.
pub struct Endings([Signal; 3]);

impl Endings {
    pub fn new() -> Result<Endings> {
        Ok(Endings([signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?, signal(SignalKind::hangup())?]))
    }

    /// A Ctrl+C that was meant for the outside editor must not end us.
    pub fn forget_interrupts(&mut self) -> Result<()> {
        self.0[0] = signal(SignalKind::interrupt())?;
        Ok(())
    }

    pub async fn arrive(&mut self) {
        futures_util::future::select_all(self.0.iter_mut().map(|signal| Box::pin(signal.recv()))).await;
    }
}
