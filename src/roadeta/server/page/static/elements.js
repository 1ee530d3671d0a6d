// Small helps with the document. Text only ever enters it as text.

export const element = (id) => document.getElementById(id);

/** A new element. Children that are strings become text. */
export function make(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

/** Leaves the same text alone, since a screen reader speaks each change. */
export function say(id, text) {
  if (element(id).textContent !== text) element(id).textContent = text;
}

/** Shows which of a group's buttons is chosen. */
export function press(id, value) {
  for (const button of element(id).children) button.ariaPressed = button.value === value;
}

/** Does some work, and shows why if it fails. */
export async function attempt(work) {
  try {
    await work();
    say("problem", "");
  } catch (error) {
    say("problem", error.message);
    element("problem").scrollIntoView({ block: "nearest" });
  }
}
