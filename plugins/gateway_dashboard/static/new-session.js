// Starting a session in a project.

import { address } from "./address.js";
import { postOnce, Resource } from "./api.js";
import { failure, form, select, viewHeading } from "./controls.js";
import { h } from "./dom.js";
import { joined } from "./format.js";
import { redraw, state } from "./state.js";

const WHY_CONFIRM =
  "Nobody has confirmed this project. An agent may run a repository’s own hooks and MCP servers without asking, " +
  "with your rights. I trust its code and whoever pushes to it.";

export class NewSession {
  #sites = new Resource();
  #choice = { site: "0", project: "", chat: "", worktree: false, confirm: false };
  #error = null;

  refresh() {
    if (!(this.#sites.data || this.#sites.loading)) return this.#sites.load("/projects");
  }

  async #start({ agent, machine }, project) {
    const { chat, worktree, confirm } = this.#choice;
    try {
      const body = { agent, machine, project: project?.name, chat: chat || null, worktree, confirm };
      location.replace(address.transcript((await postOnce("/sessions", body)).id));
    } catch (error) {
      this.#error = error.message;
    }
  }

  view() {
    const heading = viewHeading("New session");
    const body = this.#sites.data ? this.#form() : failure(this.#sites.error?.message) || h("p.quiet", "Loading…");
    return h("div.scroller.page", h("div.narrow", heading, body));
  }

  #form() {
    const [sites, choice] = [this.#sites.data, this.#choice];
    const site = sites[choice.site];
    if (!site) return failure("No agent has a machine to run on.");
    const project = site.projects.find(({ name }) => name === choice.project) ?? site.projects[0];
    const menu = (label, name, value, options) => {
      const choose = (chosen) => Object.assign(choice, { [name]: chosen, confirm: false });
      return h("label.field", label, select(label, value, options, choose));
    };
    const checkbox = (label, name, required = false) => {
      const onchange = ({ target }) => {
        choice[name] = target.checked;
        redraw();
      };
      return h(
        "label.check",
        { key: name },
        h("input", { type: "checkbox", checked: choice[name], required, onchange }),
        label,
      );
    };
    const agents = sites.map(({ agent, machine }, index) => [
      String(index),
      machine ? `${agent} on ${machine}` : agent,
    ]);
    return form(
      "form.card.fields",
      () => this.#start(site, project),
      menu("Agent", "site", choice.site, agents),
      failure(site.error),
      project && [
        menu(
          "Project",
          "project",
          project.name,
          site.projects.map(({ name }) => [name, name]),
        ),
        h("p.quiet", project.folder),
        checkbox("Work in a fresh git worktree", "worktree"),
        !project.confirmed && checkbox(WHY_CONFIRM, "confirm", true),
      ],
      menu("Chat", "chat", choice.chat, [["", "None: only here"], ...chats()]),
      choice.chat &&
        h("p.quiet", "That chat moves to the new session. The one that it is on carries on with its work."),
      failure(this.#error),
      project && h("button.primary", { type: "submit" }, "Start"),
    );
  }
}

function chats() {
  const current = state.status.sessions.filter((session) => session.current && session.channel !== "api");
  return current.map(({ channel, chat, person }) => [`${channel}:${chat}`, joined(person, `${channel}:${chat}`)]);
}
