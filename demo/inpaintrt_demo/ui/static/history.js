// A linear undo history of immutable states.

export class History {
  states;
  #index = 0;

  constructor(initialState) {
    this.states = [initialState];
  }

  get current() {
    return this.states[this.#index];
  }

  get canUndo() {
    return this.#index > 0;
  }

  get canRedo() {
    return this.#index < this.states.length - 1;
  }

  /** Add a copy of the current state with `changes` applied, and discard the redo states. */
  push(changes) {
    const state = { ...this.current, ...changes };
    this.states.splice(++this.#index, Infinity, state);
  }

  undo() {
    if (this.canUndo) this.#index--;
  }

  redo() {
    if (this.canRedo) this.#index++;
  }
}
