// Where scenes come from: the page itself, or the server that sent it.

/** @param {Scene} scene @returns {Source} */
function embeddedSource(scene) {
  return {
    scene: async () => scene,
    async find(search, after) {
      const matches = scene.texts.map((text) => text.toLowerCase().includes(search.toLowerCase()));
      /** @type {Found} */
      const found = { count: 0, next: null };
      /** @param {number} start @param {number} end @param {number} value */
      const consider = (start, end, value) => {
        if (!matches[value]) return;
        found.count++;
        if ((after === null || start > after) && (!found.next || start < found.next[0]))
          found.next = [start, end];
      };
      for (const { states, events } of scene.lanes) {
        for (const [start, end, value] of states) consider(start, end, value);
        for (const [time, value] of events) consider(time, time, value);
      }
      for (const [start, end, value] of scene.links) consider(start, end, value);
      return found;
    },
  };
}

/** @returns {Source} */
function serverSource() {
  /** @param {string} path @param {object} question */
  const ask = async (path, question) => {
    const response = await fetch(path, { method: "POST", body: JSON.stringify(question) }).catch(() => {
      throw new Error("trimtab trace view is no longer running.");
    });
    if (!response.ok) throw new Error(await response.text());
    return response.json();
  };
  return { scene: (query) => ask("scene", query), find: (search, after) => ask("find", { search, after }) };
}
