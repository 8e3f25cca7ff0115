const dialog = document.getElementById("command");
const code = dialog.querySelector("pre code");
const copy = dialog.querySelector("button");

document.addEventListener("click", (event) => {
  const command = event.target.closest("[data-command]")?.dataset.command;
  if (command) {
    code.textContent = command;
    copy.textContent = "Copy";
    dialog.showModal();
  } else if (event.target === dialog) {
    dialog.close();
  }
});

copy.addEventListener("click", async () => {
  getSelection().selectAllChildren(code);
  try {
    await navigator.clipboard.writeText(code.textContent);
    copy.textContent = "Copied";
  } catch {
    copy.textContent = "Selected: press Ctrl+C"; // a page from a plain http server has no clipboard
  }
});
