// What the browser's sign-in allows. main.js asks the server before it draws a page.

export const access = { usesKey: false, mayChange: true };

/** Whether the sign-in can use the page at this address of the console. */
export const mayVisit = (href) => access.mayChange || !/^#\/(new|upload)\b/.test(href);
