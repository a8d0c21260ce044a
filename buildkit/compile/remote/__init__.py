"""Runs compilers' passes on other machines, through the Remote Execution API."""
