"""What joins the layers: conversion, verification, report, api and cli. Each imports only those before it."""
