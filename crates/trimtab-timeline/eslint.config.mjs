import js from "@eslint/js";

export default [
  js.configs.recommended,
  // tsc knows the globals, and finds the names that are not defined.
  { rules: { "no-undef": "off", eqeqeq: "error", "prefer-const": "error", "no-var": "error" } },
  {
    files: ["assets/*.js"],
    languageOptions: { sourceType: "script" },
    rules: { "no-unused-vars": ["error", { vars: "local" }] },
  },
];
